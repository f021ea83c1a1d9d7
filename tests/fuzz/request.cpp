// An input is a route's path, a Content-Encoding and a body, with zero bytes between. It goes as
// far as a request does without the engine, for the model in the folder "model". Nothing may earn a
// status of 500 or more, and a reply must be JSON.
#include "fuzz/fuzz.h"
#include "json/parse.h"
#include "server/decoding.h"
#include "server/models/keep_alive.h"
#include "server/routes.h"

namespace {

using namespace weir;
using namespace weir::server;

std::string reply_to(Task task, const Model& model) {
  if (task.errand) return "{}";
  for (const Prompt& prompt : task.prompts) {
    task.request.prompt = prompt;
    validate(task.request, model, {});
  }
  Reply reply{.reasoning = "r", .text = "t"};
  for (const std::string& tool : task.request.prompt.tools) {
    const std::string name = json::parse(tool).find("function")->find("name")->text();
    reply.tool_calls.push_back({.name = name, .arguments = "{}"});
  }
  return task.writer->whole(std::vector(task.choices(), reply)).dump();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const Model model = Model::open("model");
  static const ServerOptions options{.image_pixels = 4096};
  ResponseStore store;
  store.set_limits(1 << 16, std::chrono::hours(1));
  const Context context{.model = model,
                        .options = options,
                        .id = "id",
                        .context = model.info().context,
                        .responses = {&store}};

  std::string_view input(data, size);
  const Route* route = find_route(fuzz::take(input));
  const std::string_view encoding = fuzz::take(input);
  if (!route) return 0;
  std::string answer;
  try {
    const auto body = Body::parse(decode_json(decompress(std::string(input), encoding, 1 << 16)));
    parse_keep_alive(body->root()["keep_alive"].text());
    if (const auto* compute = std::get_if<Route::Compute>(&route->handler)) {
      answer = (*compute)(Cursor(body), context).dump();
    } else if (const auto* translate = std::get_if<Route::Translate>(&route->handler)) {
      answer = reply_to((*translate)(Cursor(body), context), model);
    } else {
      return 0;
    }
    body->take_ignored();
    fuzz::accept();
  } catch (const std::exception&) {
    const ApiError error = ApiError::from(std::current_exception());
    if (error.status() >= 500) throw;
    answer = error.body(Dialect::openai).dump();
  }
  json::parse(answer);
  return 0;
}
