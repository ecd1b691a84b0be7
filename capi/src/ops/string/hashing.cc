// Strings to buckets, and tensors to fingerprints.

#include <cstring>
#include <vector>

#include "ops/string/hashes.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

template <typename Hash>
void ToBuckets(KernelContext& c, const Hash& hash) {
  const auto buckets = static_cast<uint64_t>(c.attr<int64_t>("num_buckets"));
  MapStrings<int64_t>(
      c, [&](std::string_view text) { return static_cast<int64_t>(hash(text) % buckets); });
}

void FingerprintShape(ShapeContext& c) {
  c.WithRank(1, 0);
  c.SetShape(0, {c.WithRankAtLeast(0, 1)[0], sizeof(uint64_t)});
}

uint64_t FingerprintOfStrings(std::span<const TString> strings) {
  if (strings.size() == 1) return Fingerprint64(strings[0].view());
  std::vector<uint64_t> parts;
  parts.reserve(strings.size());
  for (const TString& text : strings) parts.push_back(Fingerprint64(text.view()));
  return Fingerprint64({reinterpret_cast<char*>(parts.data()), parts.size() * sizeof(uint64_t)});
}

void FingerprintKernel(KernelContext& c) {
  if (const std::string_view method = c.input(1).ToStringView(); method != "farmhash64") {
    Fail(Code::kInvalidArgument, "method must be 'farmhash64', got {}", Quoted(method));
  }
  const Tensor& data = c.input(0);
  auto* const out = c.Allocate(0).data<char>();
  if (data.dim(0) == 0) return;
  const size_t width = data.size() / data.dim(0);
  const size_t bytes = width * SizeOf(data.dtype());
  cpu::ParallelFor(data.dim(0), 30 + bytes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const uint64_t print =
          data.dtype() == DType::kString
              ? FingerprintOfStrings(data.elements<TString>().subspan(row * width, width))
              : Fingerprint64({data.data<char>() + row * bytes, bytes});
      std::memcpy(out + row * sizeof print, &print, sizeof print);
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Hashing) {
  ops.Add("StringToHashBucket(string_tensor: string) -> (output: int64) [num_buckets: int >= 1]")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) {
        ToBuckets(c, [](std::string_view text) { return MurmurHash64(text); });
      })
      .NotDifferentiable();
  ops.Add("StringToHashBucketFast(input: string) -> (output: int64) [num_buckets: int >= 1]")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) { ToBuckets(c, Fingerprint64); })
      .NotDifferentiable();
  ops.Add(
         "StringToHashBucketStrong(input: string) -> (output: int64) "
         "[num_buckets: int >= 1, key: list(int)]")
      .Shape([](ShapeContext& c) {
        Check(c.attr<Dims>("key").size() == 2, "key must have two elements, got {}",
              c.attr<Dims>("key"));
        SameAsInput(c);
      })
      .Kernel([](KernelContext& c) {
        const Dims& key = c.attr<Dims>("key");
        ToBuckets(c, [&](std::string_view text) { return StrongKeyedHash(key[0], key[1], text); });
      })
      .NotDifferentiable();
  ops.Add("Fingerprint(data: T, method: string) -> (fingerprint: uint8) [T: plain|string]")
      .Shape(FingerprintShape)
      .Kernel(FingerprintKernel)
      .NotDifferentiable();
}

}  // namespace capstan
