// An input is a file's extension, a prompt and the file, with zero bytes after the first two. Its
// rows must be JSON, and as many as were counted. Written as results in either form, they must all
// be found again by a job that resumes.
#include "cli/batch_output.h"
#include "fuzz/fuzz.h"
#include "json/parse.h"
#include "tools/batch/row_template.h"

namespace {

using namespace weir;

RowResult result_for(const Row& row, std::uint64_t number, std::string_view prompt) try {
  const std::string text = tools::RowTemplate(prompt).fill(json::parse(row.input));
  return {number, row.input, Json(text).dump(), row.error};
} catch (const json::ParseError&) {
  std::abort();
} catch (const Error& error) {
  return {number, row.input, "", error.what()};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string_view input(data, size);
  const std::string_view extension = fuzz::take(input);
  const std::string_view prompt = fuzz::take(input);
  if (extension != "csv" && extension != "jsonl" && extension != "json" && extension != "txt")
    return 0;
  const std::string path = "rows." + std::string(extension);
  fuzz::write(path, input);
  std::optional<RowFile> rows;
  try {
    rows.emplace(path, prompt);
  } catch (const Error& error) {
    fuzz::require_refusal(error, ErrorKind::invalid_argument);
    return 0;
  }

  const std::string out = size % 2 == 0 ? "out.csv" : "out.jsonl";
  std::filesystem::remove(out);
  std::uint64_t failures = 0;
  {
    cli::BatchOutput output(out, rows->columns(), Json::object());
    while (const auto row = rows->next()) output.write(result_for(*row, output.rows() + 1, prompt));
    failures = output.failures();
  }
  const cli::BatchOutput resumed(out, rows->columns(), Json::object());
  if (resumed.rows() != rows->size() || resumed.failures() != failures) std::abort();
  fuzz::accept();
  return 0;
}
