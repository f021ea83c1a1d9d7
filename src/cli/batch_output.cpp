#include "cli/batch_output.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/console.h"
#include "json/parse.h"
#include "os/file.h"

namespace weir::cli {
namespace {

constexpr std::string_view job_format = "weir-batch";
constexpr int job_version = 1;
constexpr json::Limits any_size{.max_depth = 256, .max_values = SIZE_MAX, .huge_numbers = true};

/// In quotes. A spreadsheet would run what begins like a formula, unless an apostrophe comes first.
std::string csv_cell(std::string text) {
  const std::string_view start = trim_left(text).substr(0, 1);
  const bool is_formula =
      start.find_first_of("=+-@") == 0 && !json::try_parse(text).value_or(Json()).is_number();
  if (is_formula || text.starts_with('\t') || text.starts_with('\r')) text.insert(0, "'");
  return (std::ostringstream() << std::quoted(text, '"', '"')).str();
}

Json read_job(const std::string& path) {
  std::ifstream file(path);
  std::array<char, 4096> line{};
  file.getline(line.data(), std::ssize(line));
  const Json job = json::try_parse(line.data()).value_or(Json());
  return job["format"].text() == job_format ? job : Json();
}

}  // namespace

BatchOutput::BatchOutput(std::filesystem::path path, std::vector<std::string> columns,
                         const Json& job)
    : path_(std::move(path)),
      columns_(std::move(columns)),
      is_csv_(lower_case(path_.extension().string()) == ".csv") {
  if (path_ == "-") return;
  if (is_there(path_) && !std::filesystem::is_regular_file(path_)) refuse("is not a file");
  file_ = Descriptor(path_, opening::write | opening::create | opening::append);
  if (!file_) fail_to_write();
  if (try_lock(file_) == Lock::busy) refuse("is being written by another `weir batch`");
  if (std::filesystem::is_empty(path_)) {
    begin(job);
  } else {
    check_job(job);
    resume();
  }
  if (std::filesystem::is_empty(path_) && !write_all(file_.get(), header())) fail_to_write();
}

void BatchOutput::begin(const Json& job) const {
  if (is_there(job_path_) && read_job(job_path_).is_null())
    refuse("needs the name " + quote(job_path_) + " too, which is taken");
  const std::string line =
      Json::object({{"format", job_format}, {"version", job_version}, {"job", job}}).line();
  if (!replace_durably(job_path_, job_path_, line)) fail_to_write();
}

void BatchOutput::check_job(const Json& job) const {
  const Json earlier = read_job(job_path_);
  if (earlier.is_null())
    refuse("exists, and no " + quote(job_path_) + " says that `weir batch` made it");
  if (earlier["version"].integer<int>() != job_version)
    refuse("was made by a later version of Weir");
  for (const std::string& part : job.keys()) {
    if (earlier["job"][part].dump() != job[part].dump()) refuse("was made with another " + part);
  }
}

/// Counts the whole rows, and cuts off one that was being written.
void BatchOutput::resume() {
  std::ifstream file(path_, std::ios::binary);
  std::uint64_t whole = 0;
  std::string record;
  bool is_quoted = false;
  for (std::string line; std::getline(file, line);) {
    const bool is_ended = !file.eof();
    record += is_ended ? line + '\n' : line;
    is_quoted ^= is_csv_ && std::ranges::count(line, '"') % 2 == 1;
    const bool is_header = is_csv_ && whole == 0;
    const std::string start =
        is_header ? header() : concat(is_csv_ ? "" : "{\"row\": ", rows_ + 1, ',');
    if (!record.starts_with(start) && !start.starts_with(record))
      refuse(concat("has been changed, at row ", rows_ + 1));
    if (!is_ended || is_quoted) continue;
    whole += record.size();
    if (!is_header) {
      ++rows_;
      failures_ += is_csv_ ? !record.ends_with(",\"\"\r\n")
                           : !json::try_parse(record, any_size).value_or(Json()).find("output");
    }
    record.clear();
  }
  if (!file.eof() || (!record.empty() && !resize(Descriptor(path_, opening::write), whole)))
    fail_to_write();
}

/// Without the byte-order mark, Excel would not take it for UTF-8.
std::string BatchOutput::header() const {
  if (!is_csv_) return "";
  std::string line = "\uFEFFrow,";
  for (const std::string& name : columns_) {
    const bool is_ours = name == "row" || name == "output" || name == "error";
    line += csv_cell(is_ours ? "input " + name : name) + ',';
  }
  return line + (columns_.empty() ? "input," : "") + "output,error\r\n";
}

std::string BatchOutput::record(const RowResult& result) const {
  if (!is_csv_) return to_json(result);
  const Json input = json::parse(result.input, any_size);
  std::string line = concat(result.row, ',');
  for (const Json& cell : columns_.empty() ? std::vector<Json>(1, input) : input.items())
    line += csv_cell(cell.cell()) + ',';
  return concat(line,
                csv_cell(result.error.empty() ? json::parse(result.output, any_size).cell() : ""),
                ',', csv_cell(result.error), "\r\n");
}

void BatchOutput::write(const RowResult& result) {
  if (!file_) {
    print_text(Stream::output, record(result));
  } else if (!write_all(file_.get(), record(result))) {
    fail_to_write();
  }
  ++rows_;
  failures_ += !result.error.empty();
}

void BatchOutput::refuse(std::string_view why) const {
  fail(ErrorKind::invalid_argument, quote(path_.string()), ' ', why, "; choose another --out");
}

void BatchOutput::fail_to_write() const {
  const char* cause = std::strerror(errno);
  fail(ErrorKind::resources, "cannot write ", quote(path_.string()), ": ", cause,
       "; once that is mended, the same command goes on");
}

}  // namespace weir::cli
