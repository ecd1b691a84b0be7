#include "formats/media/images.h"
#include "reading.h"

namespace capstan::testing {
namespace {

std::string Sample(const std::string& name) { return Contents(TestFile("datasets/" + name)); }

std::vector<numpy::NamedArray> Archive(const std::string& name,
                                       const std::vector<std::string>& wanted = {}) {
  return numpy::OpenArchive(File::Open(TestFile("datasets/" + name)), wanted);
}

Tensor ArrayIn(const std::string& archive, const std::string& name) {
  return Archive(archive, {name})[0].array.ReadAll();
}

double Gap(const Tensor& got, const Tensor& want) {
  REQUIRE(got.shape() == want.shape());
  return Sorted(Values(Call<"Abs">({got - Cast(want, DType::kFloat32)}))).back();
}

class ImageTree : public TemporaryDirectory {
 public:
  void Add(const std::string& name,
           const std::string& contents = Sample("images/plain.png")) const {
    MakeDirectories(DirectoryOf(*this / name));
    SetContents(*this / name, contents);
  }
  Dataset Open(const std::vector<std::string>& names = {}) const {
    return nn::ImageFolder(path(), {4, 6}, names);
  }
};

Tensor Noise(int64_t height, int64_t width) {
  return Random({height, width, 3}, 1, DType::kUInt8, 0, 255);
}

TEST_CASE("an image is what Pillow shows") {
  const std::vector<std::string> names = NamesIn(TestFile("datasets/images"));
  CHECK(names.size() == 23);
  for (const std::string& name : names) {
    CAPTURE(name);
    CHECK(Gap(DecodePhoto(Sample("images/" + name), {}), ArrayIn("pixels.npz", name)) <= 1);
  }
  CHECK(Gap(DecodePhoto(Sample("images/turned6.jpg"), {5, 3}),
            ArrayIn("pixels.npz", "stretched")) <= 1);
  CHECK(Gap(DecodePhoto(Sample("images/turned6.jpg"), {4, 4, 3, true}),
            ArrayIn("pixels.npz", "cropped")) <= 1);
  CHECK(Gap(DecodePhoto(Sample("images/plain.png"), {.channels = 1}),
            ArrayIn("pixels.npz", "luma")) <= 1);
}

TEST_CASE("a large JPEG that is shrunk as it is decoded is still the same picture") {
  const Tensor large = Cast(DecodePhoto(Sample("images/plain.png"), {200, 300}), DType::kUInt8);
  CHECK(Gap(DecodePhoto(EncodeJpeg(large, {}), {8, 12}),
            DecodePhoto(EncodePng(large, 1), {8, 12})) < 3);
}

TEST_CASE("an image folder has sorted classes, and passes over what is no image") {
  const ImageTree tree;
  for (const char* name : {"b/1.PNG", "b/deep/er/2.jpg", "b/no extension", "Z/\u00e9t\u00e9.JPEG",
                           "e\u0301/1.png", "f/1.png", "b/.hidden.png", "b/1.PNG.bak", ".git/1.png",
                           "__MACOSX/b/1.png", "b/@eaDir/1.png", "cover.png"}) {
    tree.Add(name);
  }
  for (const char* name :
       {"b/Thumbs.db", "b/._1.jpg", "b/notes.txt", "empty/desktop.ini", "LICENSE"}) {
    tree.Add(name, "BMW, and other words");
  }
  const Dataset images = tree.Open();
  CHECK(nn::ClassNamesOf(images.Shuffle().Batch(2)) ==
        std::vector<std::string>{"Z", "b", "empty", "f", "\u00e9"});
  CHECK(Read(images, 1) == Numbers{0, 1, 1, 1, 3, 4});
  CHECK(ElementsOf(images.Batch(4))[0][0].shape() == Shape{4, 4, 6, 3});
  CHECK(Read(tree.Open({"\u00e9", "Z"}), 1) == Numbers{0, 1});
  CHECK_THROWS_WITH(tree.Open({"z", "b"}), ContainsSubstring("'z' has no folder"));
}

TEST_CASE("a folder of the wrong form is refused with the reason") {
  const ImageTree tree;
  tree.Add("all/train/cat/1.png");
  tree.Add("all/test/cat/1.png");
  const auto open = [&](const char* name) { nn::ImageFolder(tree / name, {}, {}); };
  CHECK_THROWS_WITH(open(""), ContainsSubstring("seems to hold the classes"));
  CHECK_THROWS_WITH(open("all"), ContainsSubstring("seems to hold the classes"));
  CHECK_THROWS_WITH(open("all/test/cat"), ContainsSubstring("no subfolders"));
  CHECK(CodeOf([&] { open("absent"); }) == Code::kNotFound);
  tree.Add("all/test/cat/2.WEBP", "?");
  tree.Add("all/test/cat/3", std::string("II*\0", 4));
  CHECK_THROWS_WITH(open("all/test"), ContainsSubstring("2.WEBP") && ContainsSubstring("has 2"));
}

TEST_CASE("a damaged image is an error that names its file") {
  const std::string jpeg = EncodeJpeg(Noise(64, 64), {});
  const std::string png = EncodePng(Noise(64, 64), 1);
  const std::string half = jpeg.substr(0, jpeg.size() / 2);
  const ImageTree tree;
  tree.Add("a/good.png");
  for (const std::string& bad :
       {half, half + "\xff\xd9", std::string(jpeg).replace(2000, 1500, 1500, '\0'),
        std::string(jpeg).erase(2000, 2500), png.substr(0, png.size() / 2),
        std::string(png).replace(2000, 1, 1, ~png[2000]), std::string(),
        std::string("<html>Not found</html>"), std::string("RIFF....WEBPVP8 "),
        Sample("images/plain.bmp").substr(0, 99), Sample("images/palette.gif").substr(0, 150)}) {
    tree.Add("a/bad.jpg", bad);
    CAPTURE(bad.size());
    CHECK_THROWS_WITH(ElementsOf(tree.Open().Batch(2)), ContainsSubstring("a/bad.jpg"));
    CHECK(ElementsOf(tree.Open().Skip(1).Shuffle()).size() == 1);
  }
  tree.Add("a/bad.jpg", std::string(jpeg).insert(jpeg.size() - 2, 300, '\0') + "a phone's video");
  CHECK(ElementsOf(tree.Open()).size() == 2);
}

TEST_CASE("arrays are read in every dtype, byte order and layout") {
  int seen = 0;
  for (const auto& [name, array] : Archive("dtypes.npz")) {
    if (!name.starts_with("numbers")) continue;
    CAPTURE(name);
    ++seen;
    CHECK(array.shape() == Shape{2, 3, 4});
    CHECK(Values(Cast(array.ReadAll(), DType::kFloat64)) == Below(24));
    CHECK(Values(Cast(array.ReadRows(std::vector<int64_t>{1, 0, 1}), DType::kFloat64))[24] == 12);
  }
  CHECK(seen == 26);
  CHECK(ArrayIn("dtypes.npz", "numbers_u2_swapped").dtype() == DType::kUInt16);
  CHECK(Values(ArrayIn("dtypes.npz", "bool"))[3] == 1);
  CHECK(Value(ArrayIn("dtypes.npz", "scalar")) == 7);
  CHECK(ArrayIn("dtypes.npz", "empty").shape() == Shape{0, 3});
  CHECK(TextsOf(ArrayIn("dtypes.npz", "bytes")) == std::vector<std::string>{"a", "", {"b\0c", 3}});
  CHECK(TextsOf(ArrayIn("dtypes.npz", "text")) ==
        std::vector<std::string>{"\u00e9", "", "\U0001f600x"});
}

std::string Npy(const std::string& dictionary, const std::string& elements) {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(dictionary.size()) + '\0' +
         dictionary + elements;
}

TEST_CASE("an array in Fortran's order that is too large to turn at once is read by rows") {
  constexpr int64_t kRows = 4500;
  constexpr int64_t kColumns = 8;
  constexpr int64_t kItem = 1000;
  std::string elements(kRows * kColumns * kItem, '\0');
  for (int64_t i = 0; i < kRows * kColumns; ++i) std::to_string(i).copy(&elements[i * kItem], 9);
  const numpy::Array array(File::InMemory(
      "large", Npy("{'descr':'|S1000','fortran_order':True,'shape':(4500,8)}", elements)));
  const std::vector<std::string> texts = TextsOf(array.ReadRows(std::vector<int64_t>{4499, 3}));
  CHECK(texts[2] == std::to_string(2 * kRows + 4499));
  CHECK(texts[15] == std::to_string(7 * kRows + 3));
}

TEST_CASE("a shuffled array larger than any memory is read no further than it is used") {
  const std::string header =
      Npy("{'descr':'<f4','fortran_order':False,'shape':(1000000000,256)}", "");
  size_t bytes_read = 0;
  const numpy::Array array(File::ReadBy("vast", std::ssize(header) + 1'024'000'000'000,
                                        [&](int64_t at, char* out, size_t size) {
                                          std::fill_n(out, size, '\0');
                                          if (at < std::ssize(header)) header.copy(out, size, at);
                                          bytes_read += size;
                                        }));
  bytes_read = 0;
  const Dataset batches = nn::RowsOfArrays({array}).Split(0.1).first.Shuffle().Batch(8);
  CHECK(ElementsOf(nn::Pass(batches, {.first = batches.count() - 2})).size() == 2);
  CHECK(bytes_read == 16 * 1024);
}

TEST_CASE("an array that cannot be read is an error that says why") {
  CHECK_THROWS_WITH(Archive("refused.npz", {"objects"}), ContainsSubstring("pickled"));
  CHECK_THROWS_WITH(Archive("refused.npz", {"fields"}), ContainsSubstring("structured"));
  CHECK_THROWS_WITH(Archive("refused.npz", {"dates"}), ContainsSubstring("'<M8[s]'"));
  CHECK_THROWS_WITH(Archive("pairs.npz", {"z"}), ContainsSubstring("are x, y"));
  const TemporaryDirectory folder;
  const auto open = [&](const std::string& shape, const std::string& elements) {
    SetContents(
        folder / "a.npy",
        Npy("{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + ", }", elements));
    return nn::RowsOfArrays({numpy::Array(File::Open(folder / "a.npy"))});
  };
  CHECK_THROWS_WITH(open("(1000000000000,)", "abc"),
                    ContainsSubstring("a.npy") && ContainsSubstring("truncated"));
  CHECK_THROWS_WITH(open("(2,)", "abc"), ContainsSubstring("several arrays"));
  CHECK_THROWS_WITH(open("(-3,)", "abc"), ContainsSubstring("bad shape"));
  const Dataset rows = open("(3L,)", "abc");
  CHECK(Read(rows) == Numbers{97, 98, 99});
  open("(4L,)", "wxyz");
  CHECK_THROWS_WITH(Read(rows), ContainsSubstring("has changed"));
}

TEST_CASE("the rows of several arrays stay together") {
  const auto pairs = Archive("pairs.npz");
  const auto batches =
      ElementsOf(nn::RowsOfArrays({pairs[0].array, pairs[1].array}).Shuffle().Batch(4));
  const Numbers y = Joined(batches, 1);
  CHECK(Sorted(y) == Below(10));
  for (size_t i = 0; i < 10; ++i) CHECK(Joined(batches)[2 * i] == 2 * y[i]);
  CHECK_THROWS_WITH(nn::RowsOfArrays({pairs[0].array, Archive("dtypes.npz", {"bool"})[0].array}),
                    ContainsSubstring("has 10 rows"));
}

TEST_CASE("Examples are parsed from plain and compressed files") {
  const Dataset examples = nn::TfRecords({TestFile("datasets/examples.*")},
                                         {{"label", DType::kInt64},
                                          {"point", DType::kFloat32, {2}},
                                          {"tokens", DType::kInt64, {kUnknownDim}},
                                          {"note", DType::kString, {}, Tensor::OfString("none")},
                                          {.name = "image", .photo = PhotoOptions{2, 3}}});
  const auto batches = ElementsOf(examples.PaddedBatch(4, false, {}, {}));
  REQUIRE(batches.size() == 3);
  for (const Tensors& batch : batches) {
    CHECK(Values(batch[0]) == Below(4));
    CHECK(Values(batch[1]) == Numbers{0, 0, 1, 0.5, 2, 1, 3, 1.5});
    CHECK(Values(batch[2]) == Numbers{0, 0, 0, 1, 0, 0, 1, 2, 0, 1, 2, 3});
    CHECK(TextsOf(batch[3]) == std::vector<std::string>{"none", "odd", "none", "odd"});
    CHECK(batch[4].shape() == Shape{4, 2, 3, 3});
  }
  CHECK(Sorted(Read(examples.Shuffle())) == Sorted(Read(examples)));
  CHECK(Read(examples.Split(0.25).second.Shuffle()).size() == 3);
}

TEST_CASE("a bad Example is an error that names its file and feature") {
  const std::string path = TestFile("datasets/examples.tfrecord");
  CHECK_THROWS_WITH(
      Read(nn::TfRecords({path}, {{"note"}})),
      ContainsSubstring("examples.tfrecord', the record at byte 0") && ContainsSubstring("note"));
  CHECK_THROWS_WITH(nn::TfRecords({path}, {{"label", DType::kInt32}}),
                    ContainsSubstring("not int32"));
  CHECK(CodeOf([&] { nn::TfRecords({path + "*x"}, {}); }) == Code::kNotFound);
  const TemporaryDirectory folder;
  SetContents(folder / "cut", Contents(path).substr(0, 400));
  CHECK_THROWS_WITH(ElementsOf(nn::TfRecords({folder / "cut"}, {})),
                    ContainsSubstring("truncated"));
}

}  // namespace
}  // namespace capstan::testing
