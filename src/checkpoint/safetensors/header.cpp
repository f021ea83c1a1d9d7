#include "checkpoint/safetensors/header.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "checkpoint/damage.h"
#include "json/input.h"
#include "json/parse.h"

namespace weir::checkpoint {
namespace {

/// A SAX handler. The depths are the header, a tensor, and one of its lists.
class HeaderReader {
 public:
  HeaderReader(const std::filesystem::path& path, const std::function<void(HeaderEntry)>& take)
      : path_(path), take_(take) {}

  bool null() { return skip(); }
  bool boolean(bool /*value*/) { return skip(); }
  bool number_integer(std::int64_t /*value*/) { return skip(); }
  bool number_float(double /*value*/, const std::string& /*spelling*/) { return skip(); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return skip(); }

  bool number_unsigned(std::uint64_t value) {
    if (!expect(Kind::size)) return true;
    Shape& list = field_ == "shape" ? entry_.shape : entry_.offsets;
    if (value > largest_size || list.size() == max_sizes) refuse();
    list.push_back(static_cast<std::int64_t>(value));
    return true;
  }

  bool string(std::string& value) {
    if (expect(Kind::string)) entry_.type = value;
    return true;
  }

  bool key(std::string& name) {
    if (depth_ == 1) {
      if (++entries_ > max_entries) damaged(name_of(path_), " lists too many tensors");
      entry_ = {.name = name};
    } else if (depth_ == 2) {
      field_ = name;
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) { return open(Kind::object); }
  bool start_array(std::size_t /*size*/) { return open(Kind::list); }

  bool end_object() {
    if (--depth_ == 1 && is_tensor()) take_(std::exchange(entry_, {}));
    return true;
  }

  bool end_array() {
    --depth_;
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const std::exception& error) {
    damaged("the header of ", name_of(path_), " is ",
            json::describe_fault(concat("byte ", position), error.what()));
  }

 private:
  enum class Kind { any, object, string, list, size };

  static constexpr std::uint64_t largest_size = std::uint64_t{1} << 50;
  static constexpr std::size_t max_sizes = 8;
  static constexpr int max_entries = 250'000;
  static constexpr int deepest = 64;

  bool is_tensor() const { return entry_.name != "__metadata__"; }

  Kind wanted() const {
    if (depth_ > 0 && !is_tensor()) return Kind::any;
    if (depth_ < 2) return Kind::object;
    if (field_ == "shape" || field_ == "data_offsets") return depth_ == 2 ? Kind::list : Kind::size;
    return field_ == "dtype" ? Kind::string : Kind::any;
  }

  /// False if nothing reads this place. Throws if it should hold another kind of value.
  bool expect(Kind found) const {
    const Kind kind = wanted();
    if (kind != Kind::any && kind != found) refuse();
    return kind != Kind::any;
  }

  bool skip() const { return !expect(Kind::any); }

  bool open(Kind kind) {
    expect(kind);
    if (++depth_ > deepest) damaged("the header of ", name_of(path_), " is nested too deeply");
    return true;
  }

  [[noreturn]] void refuse() const {
    if (depth_ == 0) damaged("the header of ", name_of(path_), " is not a JSON object");
    damaged("tensor ", quote(entry_.name), " in ", name_of(path_), " has an impossible ",
            depth_ == 1 ? "entry" : quote(field_));
  }

  const std::filesystem::path& path_;
  const std::function<void(HeaderEntry)>& take_;
  int depth_ = 0;
  int entries_ = 0;
  HeaderEntry entry_;
  std::string field_;
};

}  // namespace

void parse_header(std::string_view text, const std::filesystem::path& path,
                  const std::function<void(HeaderEntry)>& take) {
  HeaderReader reader(path, take);
  nlohmann::json::sax_parse(json::Input(text), &reader);
}

}  // namespace weir::checkpoint
