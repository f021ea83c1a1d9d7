#include <algorithm>

#include "base/ascii.h"
#include "base/hash.h"
#include "json/parse.h"
#include "tools/batch/row_template.h"
#include "tools/batch/table.h"
#include "weir/batch.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

using RowSource = std::function<std::optional<Row>()>;

RowSource read_lines(const fs::path& path, bool are_json) {
  return [file = std::make_shared<tools::TextFile>(path), are_json]() -> std::optional<Row> {
    std::optional<std::string> line;
    do {
      line = file->read_line();
      if (!line) return std::nullopt;
    } while (trim(*line).empty());
    try {
      return Row{are_json ? json::parse(*line).dump() : Json(*line).dump()};
    } catch (const json::ParseError& error) {
      return Row{Json(*line).dump(), concat("the line ", error.what())};
    }
  };
}

Row row_of(tools::Cells cells, const tools::TableLayout& layout) {
  const std::size_t width = layout.columns.size();
  while (cells.size() > width && trim(cells.back()).empty()) cells.pop_back();
  Json input = Json::object();
  for (std::size_t i = 0; i < width; ++i)
    input.add(layout.columns[i], i < cells.size() ? cells[i] : "");
  if (cells.size() <= width) return {input.dump()};
  return {input.dump(), concat("the row has ", cells.size(), " cells, and the header ", width,
                               "; put quotes around a cell that holds a ",
                               quote(std::string(1, layout.delimiter)))};
}

RowSource read_table(const fs::path& path, const tools::TableLayout& layout,
                     tools::Dialect dialect) {
  const auto records = std::make_shared<tools::Records>(path, dialect);
  for (std::size_t i = 0; i <= layout.titles; ++i) records->next();
  return [records, layout] {
    std::optional<tools::Cells> cells = records->next();
    return cells ? std::optional(row_of(std::move(*cells), layout)) : std::nullopt;
  };
}

}  // namespace

struct RowFile::State {
  /// Counts the rows, and leaves them to be read again.
  void survey(const std::function<RowSource()>& open) {
    size = 0;
    digest = {};
    for (const RowSource all = open(); const std::optional<Row> row = all(); ++size) {
      digest = hash(digest, std::as_bytes(std::span(row->input)));
    }
    source = open();
  }

  void open_table(const fs::path& path, std::span<const std::string> wanted,
                  const Observer& observer) {
    const tools::TableLayout layout = tools::find_layout(path, wanted);
    columns = layout.columns;
    if (layout.titles > 0) {
      notify(observer, "the header begins with ", quote(columns.front()),
             ", and what is above it is left out");
    }
    std::uint64_t fault = 0;
    for (const tools::Dialect dialect : tools::dialects_for(layout.delimiter)) {
      try {
        return survey([&] { return read_table(path, layout, dialect); });
      } catch (const tools::Records::BadQuotes& bad) {
        fault = bad.record;
      }
    }
    tools::TextFile(path).refuse(": a quote in record ", fault,
                                 " is not closed, or not doubled inside a quoted cell; mend it");
  }

  RowSource source;
  std::uint64_t size = 0;
  std::uint64_t given = 0;
  Hash digest = {};
  std::vector<std::string> columns;
};

RowFile::RowFile(const fs::path& path, std::string_view prompt, const Observer& observer)
    : state_(std::make_unique<State>()) {
  const std::vector<std::string> names = tools::RowTemplate(prompt).names();
  const std::string kind = lower_case(path.extension().string());
  const bool are_json = kind == ".jsonl" || kind == ".ndjson" || kind == ".json";
  // Excel calls its tab-separated files .txt.
  const bool names_column = std::ranges::any_of(
      names, [](const std::string& name) { return lower_case(name) != "line"; });
  if (tools::TextFile file(path);
      kind == ".json" &&
      !json::try_parse(file.read_line().value_or("")).value_or(Json()).is_object()) {
    file.refuse(" is not JSON Lines; put each row's object on a line of its own");
  }
  if (kind == ".csv" || kind == ".tsv" || (names_column && !are_json)) {
    state_->open_table(path, names, observer);
  } else {
    state_->survey([&] { return read_lines(path, are_json); });
  }
}

RowFile::~RowFile() = default;

std::optional<Row> RowFile::next() {
  try {
    std::optional<Row> row = state_->source();
    if (row ? ++state_->given <= size() : state_->given == size()) return row;
  } catch (const tools::Records::BadQuotes&) {
    // It had none before.
  }
  fail(ErrorKind::resources, "the file of rows changed while it was read; start again");
}

std::uint64_t RowFile::size() const { return state_->size; }
std::uint64_t RowFile::digest() const { return state_->digest[0]; }
const std::vector<std::string>& RowFile::columns() const { return state_->columns; }

}  // namespace weir
