#include "formats/safetensors/json.h"

#include <nlohmann/json.hpp>

#include "core/error.h"

namespace capstan::safetensors {
namespace {

using Json = nlohmann::json;

constexpr size_t kDeepestJson = 16;

class JsonWalker final : public Json::json_sax_t {
 public:
  using Kind = JsonItem::Kind;
  using Visitor = std::function<void(const JsonPath&, const JsonItem&)>;

  explicit JsonWalker(const Visitor& visit) : visit_(visit) {}

  bool null() override { return Show({Kind::kNull}); }
  bool boolean(bool /*value*/) override { return Show({}); }
  bool number_integer(int64_t /*negative*/) override { return Show({}); }
  bool number_unsigned(uint64_t value) override {
    return value > INT64_MAX ? Show({}) : Show({Kind::kCount, {}, static_cast<int64_t>(value)});
  }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Show({}); }
  bool string(std::string& text) override { return Show({Kind::kText, text}); }
  bool binary(Json::binary_t& /*bytes*/) override { return Show({}); }
  bool start_object(size_t /*size*/) override { return Enter(Kind::kObject); }
  bool start_array(size_t /*size*/) override { return Enter(Kind::kArray); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool key(std::string& text) override {
    path_.back() = std::move(text);
    return true;
  }
  // The library's own message quotes a token, which may be of any length.
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    Fail(Code::kDataLoss, "its JSON is malformed at byte {}", position);
  }

 private:
  bool Show(const JsonItem& item) const {
    visit_(path_, item);
    return true;
  }
  bool Enter(Kind kind) {
    if (path_.size() == kDeepestJson) {
      Fail(Code::kDataLoss, "its JSON is nested more than {} deep", kDeepestJson);
    }
    Show({kind});
    path_.emplace_back();
    return true;
  }
  bool Leave() {
    path_.pop_back();
    return true;
  }

  const Visitor& visit_;
  JsonPath path_;
};

}  // namespace

void WalkJson(std::string_view text,
              const std::function<void(const JsonPath&, const JsonItem&)>& visit) {
  JsonWalker walker(visit);
  Json::sax_parse(text.data(), text.data() + text.size(), &walker);
}

std::string JsonString(const std::string& text) {
  const Json json = text;
  try {
    return json.dump();
  } catch (const Json::exception&) {
    Fail(Code::kInvalidArgument, "{} is not UTF-8",
         json.dump(-1, ' ', true, Json::error_handler_t::replace));
  }
}

}  // namespace capstan::safetensors
