#include "checkpoint/gguf/companions.h"

#include <algorithm>

#include "base/ascii.h"
#include "checkpoint/damage.h"

namespace weir::checkpoint::gguf {
namespace {

/// "35b" of "Qwen3.5-35B-A3B", or empty.
std::string named_size(std::string_view name) {
  const std::string text = lower_case(name) + ' ';
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = text.find_first_of(" -_", start);
    const std::size_t unit = text.find_first_not_of("0123456789.", start);
    if (unit > start && unit + 1 == end && text[unit] == 'b')
      return text.substr(start, end - start);
  }
  return {};
}

}  // namespace

std::vector<std::filesystem::path> companion_folders(const std::filesystem::path& model) {
  const auto folder = std::filesystem::absolute(model).lexically_normal().parent_path();
  if (model.stem().string().find(folder.filename().string()) == std::string::npos) return {folder};
  return {folder, folder.parent_path()};
}

bool is_same_name(std::string_view one, std::string_view other) {
  const auto bare = [](std::string_view name) {
    std::string letters = lower_case(name);
    std::erase_if(letters,
                  [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
    return letters;
  };
  return bare(one) == bare(other);
}

bool names_another_size(std::string_view one, std::string_view other) {
  const std::string first = named_size(one);
  const std::string second = named_size(other);
  return !first.empty() && !second.empty() && first != second;
}

void note_other_name(const std::filesystem::path& companion, std::string_view name,
                     const Config& model, ModelFiles& files) {
  if (is_same_name(name, model.name)) return;
  files.note(name_of(companion),
             " is used, as it has this model's shape, but it may be another's: ",
             name.empty() ? "it names no model" : "it was made for " + quote(name),
             model.name.empty() ? "" : ", and this is " + quote(model.name));
}

}  // namespace weir::checkpoint::gguf
