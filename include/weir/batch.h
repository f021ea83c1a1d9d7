// One result for each of many rows, in their order:
//
//   weir::RowFile rows("countries.csv", job.prompt);
//   weir::Batch batch(engine, job);
//   while (auto result = batch.next([&] { return rows.next(); })) std::cout << to_json(*result);
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weir/embed.h"
#include "weir/engine.h"

namespace weir {

struct Row {
  std::string input;  ///< JSON: a line's text, or an object of cells.
  std::string error;  ///< Why it cannot be used, or empty.
};

/// The rows of a CSV, TSV, JSON Lines or text file. Empty ones are left out.
class RowFile {
 public:
  /// Reads the file through, and throws if it is unsound, ambiguous, or lacks a column that
  /// `prompt` names. It keeps none of it.
  RowFile(const std::filesystem::path& path, std::string_view prompt,
          const Observer& observer = {});
  ~RowFile();

  std::optional<Row> next();

  std::uint64_t size() const;
  std::uint64_t digest() const;                     ///< Of the rows, however they are saved.
  const std::vector<std::string>& columns() const;  ///< Empty unless it is a table.

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

/// What to do with each row.
struct BatchJob {
  enum class Kind { chat, raw, embed, decide } kind = Kind::chat;
  /// {NAME} is a row's cell, in any letter case, {line} is a row of text, and {{NAME}} is itself in
  /// one pair of braces. Empty takes the row's only cell, or for a decision the whole row.
  std::string prompt;
  Conversation conversation;   ///< A chat's: the filled prompt is the user's next message.
  Request request;             ///< All but the prompt. With a schema, the output is its JSON.
  EmbeddingRequest embedding;  ///< All but the inputs.
  std::string questions;  ///< JSON: a System One request's `questions`, or a request that has them.
  std::optional<double> decision_temperature;
};

/// Throws what would fail every row. It needs no weights.
void validate(const BatchJob& job, const Model& model, const EngineOptions& options);

struct RowResult {
  std::uint64_t row = 0;  ///< From 1.
  std::string input;      ///< JSON,
  std::string output;     ///< as is this, unless it has an error.
  std::string error;
  bool is_cut = false;  ///< Its text ended at a limit.
};

/// `row`, `input`, and `output` or `error`, on one line with its line feed.
std::string to_json(const RowResult& result);

/// Keeps the engine's batch full, and holds only some hundreds of rows. What the prompts begin with
/// is read once. One thread uses it, and the engine must outlive it.
class Batch {
 public:
  Batch(Engine& engine, BatchJob job, std::uint64_t first_row = 1);
  ~Batch();  ///< Cancels the rows in flight.

  /// Takes rows from `source` until it gives none, and waits for the next result. While it waits,
  /// it calls `idle` many times a second. A row's failure is its result; the engine's is thrown.
  std::optional<RowResult> next(const std::function<std::optional<Row>()>& source,
                                const std::function<void()>& idle = {});

 private:
  class State;
  const std::unique_ptr<State> state_;
};

}  // namespace weir
