#include "tools/batch/table.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/ascii.h"
#include "tools/batch/row_template.h"

namespace weir::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t sampled_records = 50;
constexpr std::size_t max_columns = 16384;

std::size_t count_filled(const Cells& cells) {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !trim(cell).empty(); });
}

/// The first records, as one delimiter cuts them.
struct Sample {
  Sample(const fs::path& path, char by) : delimiter(by) {
    for (const Dialect dialect : dialects_for(delimiter)) {
      std::vector<Cells> found;
      const bool is_sound = read(Records(path, dialect), found);
      if (is_sound || found.size() > records.size()) records = std::move(found);
      if (is_sound) return;
    }
  }

  static bool read(Records&& reader, std::vector<Cells>& found) try {
    for (std::optional<Cells> cells; found.size() < sampled_records && (cells = reader.next());) {
      for (std::string& cell : *cells) cell = std::string(trim(cell));
      found.push_back(std::move(*cells));
    }
    return true;
  } catch (const Records::BadQuotes&) {
    return false;
  }

  /// A title has one cell, and may be the name of a column.
  std::optional<std::size_t> find_header(std::span<const std::string> wanted) const {
    std::optional<std::size_t> header;
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (!std::ranges::all_of(wanted, [&](const std::string& name) {
            return find_name(records[i], name).has_value();
          }))
        continue;
      if (count_filled(records[i]) > 1) return i;
      if (!header) header = i;
    }
    return header;
  }

  /// The share of the records from there on that are as wide as that one, or 0 if it has one cell.
  double regularity(std::size_t header) const {
    const auto rows = std::span(records).subspan(header);
    const auto alike = std::ranges::count(rows, rows.front().size(), &Cells::size);
    return rows.front().size() == 1
               ? 0
               : static_cast<double>(alike) / static_cast<double>(records.size());
  }

  char delimiter;
  std::vector<Cells> records;
};

Cells distinct_names(Cells header) {
  std::set<std::string> taken;
  for (std::size_t i = 0; i < header.size(); ++i) {
    if (header[i].empty()) header[i] = concat("column ", i + 1);
    while (!taken.insert(header[i]).second) header[i] += concat(" (column ", i + 1, ')');
  }
  return header;
}

std::string listed(std::span<const std::string> names) {
  std::string text;
  for (const std::string& name : names.first(std::min<std::size_t>(names.size(), 12))) {
    text += concat(text.empty() ? "" : ", ", quote(name));
  }
  return text;
}

[[noreturn]] void refuse_columns(const TextFile& file, std::span<const Sample> samples,
                                 std::span<const std::string> wanted) {
  Cells widest;
  for (const Sample& sample : samples) {
    const auto header = sample.find_header({});
    if (header && sample.records[*header].size() > widest.size()) widest = sample.records[*header];
  }
  const auto absent = std::ranges::find_if(
      wanted, [&](const std::string& name) { return !find_name(widest, name); });
  if (widest.empty() || absent == wanted.end())
    file.refuse(" has no header; begin it with the names of its columns");
  file.refuse(" has no column ", quote(*absent), ", or has it twice; its columns are ",
              listed(widest));
}

}  // namespace

Records::Records(const fs::path& path, Dialect dialect) : file_(path), dialect_(dialect) {}

void Records::parse_more() {
  std::string text = file_.read();
  has_ended_ = text.empty();
  if (has_ended_) text = "\n";  // An open quote takes this in, and so shows.
  has_failed_ = !parse_(text, has_ended_);
  unended_bytes_ = records_.size() > 1 ? 0 : unended_bytes_ + text.size();
  has_failed_ |= unended_bytes_ > max_row_bytes;
  if (records_.back().size() > max_columns)
    file_.refuse(" has a row of more than ", max_columns, " cells");
}

std::optional<Cells> Records::next() {
  for (;;) {
    while (records_.size() == 1 && !has_ended_ && !has_failed_) parse_more();
    if (records_.size() == 1 && has_failed_) throw BadQuotes{given_ + 1};
    if (records_.size() == 1) return std::nullopt;
    Cells cells = std::move(records_.front());
    records_.pop_front();
    const auto spans_lines = [](const std::string& cell) { return cell.find('\n') != cell.npos; };
    if (dialect_.quotes == Dialect::Quotes::loose && std::ranges::any_of(cells, spans_lines))
      throw BadQuotes{given_ + 1};
    if (count_filled(cells) == 0) continue;
    if (dialect_.delimiter == no_delimiter && cells[0].find_first_not_of(",;") == std::string::npos)
      continue;
    ++given_;
    return cells;
  }
}

TableLayout find_layout(const fs::path& path, std::span<const std::string> wanted) {
  TextFile file(path);
  const std::string first = file.read_line().value_or("");
  const bool is_declared = first.size() == 5 && first.starts_with("sep=");  // For Excel.
  std::vector<Sample> samples;
  for (const char delimiter : is_declared ? first.substr(4) : ",;\t|") {
    std::vector<Cells>& records = samples.emplace_back(path, delimiter).records;
    if (is_declared && !records.empty()) records.erase(records.begin());
  }

  std::multimap<double, std::pair<const Sample*, std::size_t>, std::greater<>> readings;
  for (const Sample& sample : samples) {
    if (const auto header = sample.find_header(wanted))
      readings.emplace(sample.regularity(*header), std::pair(&sample, *header));
  }
  if (readings.empty()) refuse_columns(file, samples, wanted);
  const auto [regularity, best] = *readings.begin();
  const auto [sample, header] = best;
  if (regularity > 0 && readings.count(regularity) > 1) {
    file.refuse(" can be cut at ", quote(std::string(1, sample->delimiter)), " or at ",
                quote(std::string(1, std::next(readings.begin())->second.first->delimiter)),
                "; name a column in the prompt, or begin the file with a line such as sep=;");
  }
  const Cells& names = sample->records[header];
  // A spreadsheet pads a title to the table's width.
  if (wanted.empty() && header > 0 && sample->records.front().size() == 1) {
    file.refuse(" begins with ", quote(sample->records.front().front()),
                ", which may be a title or ",
                "the name of its only column; name a column in the prompt");
  }
  for (const std::string& name : wanted) {
    if (std::ranges::count(names, name) > 1)
      file.refuse(" has two columns called ", quote(name), "; rename one");
  }
  return {names.size() > 1 ? sample->delimiter : no_delimiter, header + (is_declared ? 1 : 0),
          distinct_names(names)};
}

}  // namespace weir::tools
