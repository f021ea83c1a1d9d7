#include "checkpoint/file_names.h"

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "base/format.h"
#include "os/paths.h"

namespace weir {
namespace {

constexpr std::string_view word_ends = "-.";
constexpr std::string_view dynamic_prefix = "UD-";  // Unsloth's mixed quantisations.

std::string lower_name(std::string_view path) { return lower_case(last_name(path)); }

/// `#` stands for a digit.
bool fits_pattern(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(text, pattern, [](char letter, char wanted) {
    return wanted == '#' ? letter >= '0' && letter <= '9' : letter == wanted;
  });
}

bool begins_with_quant(std::string_view text) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"q#", "iq#", "tq#", "f#", "bf#", "fp#", "mxfp#",
                                              "nvfp#"},
      [&](std::string_view start) { return fits_pattern(text.substr(0, start.size()), start); });
}

}  // namespace

GgufName::GgufName(std::string_view path) : stem(path) {
  constexpr std::string_view numbers = "-#####-of-#####";
  if (!stem.ends_with(".gguf")) return;
  stem.resize(stem.rfind('.'));
  if (stem.size() < numbers.size()) return;
  const std::size_t start = stem.size() - numbers.size();
  if (!fits_pattern(stem.substr(start), numbers)) return;
  std::from_chars(&stem[stem.size() - 5], stem.data() + stem.size(), parts);
  if (parts > 0) stem.resize(start);
}

std::string GgufName::part(int number) const {
  const auto digits = [](int value) { return concat(100000 + value).substr(1); };
  return concat(stem, '-', digits(number), "-of-", digits(parts), ".gguf");
}

std::size_t GgufName::quant_start() const {
  const std::string lower = lower_case(stem);
  const std::size_t name = stem.size() - last_name(stem).size();
  std::size_t start = std::max(name, stem.find_last_of(word_ends) + 1);
  for (std::size_t at = name; at < stem.size(); ++at) {
    const bool begins_word = at == name || word_ends.find(stem[at - 1]) != word_ends.npos;
    if (begins_word && begins_with_quant(std::string_view(lower).substr(at))) start = at;
  }
  return stem.substr(0, start).ends_with(dynamic_prefix) ? start - dynamic_prefix.size() : start;
}

std::string GgufName::quant() const {
  const std::string rest = stem.substr(quant_start());
  const std::size_t word = rest.starts_with(dynamic_prefix) ? dynamic_prefix.size() : 0;
  return rest.substr(0, rest.find_first_of(word_ends, word));
}

bool is_mmproj(std::string_view path) {
  const std::string name = lower_name(path);
  return !is_hidden(name) && name.ends_with(".gguf") && name.find("mmproj") != name.npos;
}

bool is_ngram_table(std::string_view path) {
  std::string name = '-' + lower_name(path);
  if (is_hidden(path) || !name.ends_with(".gguf")) return false;
  std::ranges::replace_if(
      name, [](char letter) { return letter == '.' || letter == '_'; }, '-');
  const auto has = [&](const char* word) { return name.find(word) != name.npos; };
  return (has("-ple-") && !has("-no-ple-")) || has("-ngram-") || has("-ngrams-");
}

bool is_gguf_companion(std::string_view path) {
  const std::string name = lower_name(path);
  const auto starts = {"mtp-", "dflash-", "dspark-", "eagle3-", "imatrix"};
  return is_hidden(name) || is_mmproj(name) || is_ngram_table(name) ||
         name.ends_with("imatrix.gguf") ||
         std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

std::string choose_mtp(std::string_view model, const std::vector<std::string>& paths) {
  const std::string head_name = "mtp-" + lower_name(model);
  const std::string own_quant = GgufName(head_name).quant();
  std::string chosen;
  int best = 0;
  for (const std::string& path : paths) {
    const GgufName head(lower_name(path));
    const std::string_view name = std::string_view(head.stem).substr(0, head.quant_start() - 1);
    const bool is_models = name.size() > 4 && head_name.starts_with(name) &&
                           word_ends.find(head_name[name.size()]) != word_ends.npos;
    if (!path.ends_with(".gguf") || !is_models) continue;
    const int merit = head.quant() == own_quant ? 3 : head.quant() == "q8_0" ? 2 : 1;
    if (merit > best) chosen = path;
    best = std::max(best, merit);
  }
  return chosen;
}

std::string choose_trailing_mtp(std::string_view model, const std::vector<std::string>& paths) {
  constexpr std::string_view end = "-mtp.gguf";
  const std::string own = lower_name(model);
  for (const std::string& path : paths) {
    const std::string name = lower_name(path);
    if (name == own || !name.ends_with(end)) continue;
    const std::string_view start = std::string_view(name).substr(0, name.size() - end.size());
    if (own.starts_with(start) && word_ends.find(own[start.size()]) != word_ends.npos) return path;
  }
  return {};
}

bool is_side_shard(std::string_view path) {
  const std::string name = lower_name(path);
  const auto parts = {"mtp", "visual", "vision", "extra_tensors"};
  return !is_hidden(name) && name.ends_with(".safetensors") &&
         std::ranges::any_of(parts, [&](const char* part) { return name.find(part) != name.npos; });
}

}  // namespace weir
