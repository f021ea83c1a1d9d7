#include "cli/decisions.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/console.h"
#include "cli/input.h"
#include "json/json.h"
#include "os/paths.h"
#include "weir/decision_tasks.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;

bool is_task_file(const fs::path& path) {
  return lower_case(path.extension().string()) == ".jsonl";
}

std::set<fs::path> task_files(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::set<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path)) {
    if (is_task_file(file) && !is_hidden(file.string())) files.insert(file);
  }
  return files;
}

/// Every task is tried on the model's prompt, so that a fault is found before any work.
std::vector<DecisionTask> read_tasks(const fs::path& path, const Model& model,
                                     const EngineOptions& options) {
  std::vector<DecisionTask> tasks;
  for (const fs::path& file : task_files(path)) {
    std::istringstream lines(read_document(file.string()));
    int number = 0;
    for (std::string line; ++number, std::getline(lines, line);) {
      if (line.find_first_not_of(" \t") == line.npos) continue;
      try {
        tasks.push_back(read_decision_task(line));
        decision_prompts(model, tasks.back().request, options);
      } catch (const Error& error) {
        fail(error.kind(), quote(file.string()), ", line ", number, ": ", error.what());
      }
    }
  }
  if (tasks.empty()) {
    fail(ErrorKind::invalid_argument, quote(path.string()),
         " holds no tasks; give a .jsonl file with one on each line, or a folder of such files");
  }
  return tasks;
}

/// Enough are in flight to fill a batch.
std::vector<Decision> answer_all(Engine& engine, const std::vector<DecisionTask>& tasks) {
  const Observer observer = console_observer();
  const std::size_t ahead = engine.info().options.streams;
  std::vector<PendingDecision> pending;
  std::vector<Decision> decisions;
  while (decisions.size() < tasks.size()) {
    while (pending.size() < std::min(tasks.size(), decisions.size() + ahead)) {
      pending.push_back(submit(engine, tasks[pending.size()].request));
    }
    decisions.push_back(pending[decisions.size()].wait());
    if (observer.progress) observer.progress("deciding", decisions.size(), tasks.size());
  }
  return decisions;
}

void print_figures(const DecisionEvaluation& result, bool json) {
  const auto fitted = [&](double Calibration::*figure) {
    return result.fitted ? std::optional(*result.fitted.*figure) : std::nullopt;
  };
  const std::pair<std::string_view, std::optional<double>> figures[] = {
      {"choice_accuracy", result.choice_accuracy},
      {"noul_accuracy", result.noul_accuracy},
      {"score_error", result.score_error},
      {"temperature", result.used.temperature},
      {"log_loss", result.used.log_loss},
      {"calibration_error", result.used.error},
      {"fitted_temperature", fitted(&Calibration::temperature)},
      {"fitted_log_loss", fitted(&Calibration::log_loss)},
      {"fitted_calibration_error", fitted(&Calibration::error)}};
  if (json) {
    Json members = Json::object();
    for (const auto& [name, value] : figures) members.add(name, value);
    members.add("questions", result.questions);
    return print(members.line());
  }
  for (const auto& [name, value] : figures) {
    if (value) print(fmt::format("{:<26}{:.5g}\n", name, *value));
  }
  print(fmt::format("{:<26}{}\n", "questions", result.questions));
}

}  // namespace

Option decision_temperature_option(std::optional<double>& temperature) {
  return {"--decision-temperature", "X",
          "Divides a decision's logits (a decider's own, or 1); `weir eval` fits one",
          [&temperature](const std::string& text) {
            const auto value = parse_number<float>(text);
            if (!(value > 0 && std::isfinite(value))) {
              fail(ErrorKind::invalid_argument, "it must be a finite number above 0, not ", value);
            }
            temperature = std::stod(concat(value));  // The digits that were typed.
          }};
}

bool holds_tasks(const std::string& path) {
  std::error_code ignored;
  return is_task_file(path) || fs::is_directory(path, ignored);
}

void evaluate_tasks(const std::string& model_name, const OpenOptions& opening,
                    const std::string& path, const EngineOptions& options,
                    std::optional<double> temperature, bool json) {
  const Model model = Model::open(model_name, console_observer(), opening);
  std::vector<DecisionTask> tasks = read_tasks(path, model, options);
  for (DecisionTask& task : tasks) task.request.temperature = temperature;
  Engine engine = load_engine(model, options);
  const DecisionEvaluation result = evaluate(tasks, answer_all(engine, tasks));
  print_figures(result, json);
  notice(result.fitted
             ? fmt::format("to use the fit, give `weir serve` or `weir decide` "
                           "--decision-temperature {:.4g}",
                           result.fitted->temperature)
             : "no temperature fits: the answers are all right, or no better than guesses");
}

}  // namespace weir::cli
