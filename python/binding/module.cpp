// weir._core, whose interface is in _core.pyi. The engine's thread never takes the GIL: it leaves
// what it has in a Mailbox, for the caller's thread to collect.

#include <condition_variable>
#include <deque>
#include <mutex>

#include "fields.h"
#include "os/process.h"
#include "results.h"
#include "weir/decide.h"
#include "weir/image_file.h"

namespace weir::python {
namespace {

auto without_gil(auto&& work) {
  const nb::gil_scoped_release released;
  return work();
}

template <class Letter>
class Mailbox {
 public:
  void post(Letter letter) {
    change([&] { letters_.push_back(std::move(letter)); });
  }

  void close() {
    change([&] { closed_ = true; });
  }

  std::optional<Letter> poll() {
    const std::lock_guard lock(mutex_);
    if (letters_.empty()) return std::nullopt;
    std::optional<Letter> letter = std::move(letters_.front());
    letters_.pop_front();
    return letter;
  }

  /// Nothing, once it is closed and empty. It lets other threads run, and raises on Ctrl-C.
  std::optional<Letter> wait() {
    const auto arrives = [&] {
      std::unique_lock lock(mutex_);
      return changed_.wait_for(lock, std::chrono::milliseconds(50),
                               [&] { return closed_ || !letters_.empty(); });
    };
    while (!without_gil(arrives)) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    return poll();
  }

 private:
  void change(auto&& how) {
    const std::lock_guard lock(mutex_);
    how();
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Letter> letters_;
  bool closed_ = false;
};

/// Of every engine. An engine may outlive this file's other objects, so it holds a share.
const auto notices = std::make_shared<Mailbox<std::string>>();

/// Work in flight.
struct Ticket {
  std::shared_ptr<Mailbox<Delta>> deltas;
  std::function<void()> cancel;
  std::function<nb::object()> result;  ///< Once `deltas` has closed.

  nb::object next() const {
    const std::optional<Delta> delta = deltas->wait();
    return delta ? to_python(*delta) : nb::none();
  }
};

/// A batch over a file's rows, or over an iterator of their JSON.
class RowResults {
 public:
  RowResults(std::shared_ptr<Engine> engine, const BatchJob& job, nb::handle rows)
      : engine_(std::move(engine)), rows_(nb::borrow(rows)) {
    const bool is_path = PyUnicode_Check(rows.ptr());
    const std::string path = is_path ? parse<std::string>(rows, "the file") : "";
    const nb::gil_scoped_release released;
    if (is_path)
      file_.emplace(path, job.prompt,
                    Observer{[](std::string_view line) { notices->post(std::string(line)); }});
    batch_.emplace(*engine_, job);
  }

  /// A result's JSON, or None at the end.
  nb::object next() {
    const auto source = [&]() -> std::optional<Row> {
      if (file_) return file_->next();
      const nb::gil_scoped_acquire held;
      const nb::object row = nb::steal(PyIter_Next(rows_.ptr()));
      if (PyErr_Occurred()) throw nb::python_error();
      return row.is_valid() ? std::optional(Row{parse<std::string>(row, "a row")}) : std::nullopt;
    };
    const auto heed_signals = [] {
      const nb::gil_scoped_acquire held;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    };
    const auto result = without_gil([&] { return batch_.value().next(source, heed_signals); });
    return result ? to_python(to_json(*result)) : nb::none();
  }

 private:
  std::shared_ptr<Engine> engine_;
  nb::object rows_;
  std::optional<RowFile> file_;
  std::optional<Batch> batch_;
};

class Session {
 public:
  Session(nb::handle name, nb::handle parts, nb::handle options, nb::handle progress) {
    const auto model_name = name.is_none() ? "" : parse<std::string>(name, "the model");
    const auto opening = parse<OpenOptions>(parts, "options");
    const auto settings = parse<EngineOptions>(options, "options");
    const auto loading = std::make_shared<nb::handle>(progress);
    const Observer observer{
        [box = notices](std::string_view message) { box->post(std::string(message)); },
        // Python runs its signal handlers here too, so that Ctrl-C ends a download or a load.
        [weak = std::weak_ptr(loading)](auto task, std::uint64_t done, std::uint64_t total) {
          const auto report = weak.lock();
          if (!report) return;  // The engine's own thread must not wait for the GIL.
          const nb::gil_scoped_acquire held;
          (*report)(to_python(task), done, total);
        }};
    const bool named = !name.is_none();
    engine_ = without_gil([&] {
      return std::make_shared<Engine>(named ? Model::open(model_name, observer, opening)
                                            : Model::open_default(observer, opening),
                                      settings, observer);
    });
  }

  ~Session() { close(); }

  void close() {
    // A child of fork has none of the threads that the engine would wait for.
    if (system::process_id() != process_) new std::shared_ptr(engine_);
    engine_.reset();
  }

  nb::object info() const { return to_python(*engine()); }

  nb::object tokenize(nb::handle text) const {
    const auto bytes = parse<std::string>(text, "the text");
    return to_python(without_gil([&, held = engine()] { return held->model().tokenize(bytes); }));
  }

  nb::object detokenize(nb::handle tokens) const {
    const auto ids = parse<std::vector<Token>>(tokens, "the tokens");
    const Model model = engine()->model();
    for (const Token id : ids) {
      if (id >= 0 && id < model.info().vocabulary) continue;
      fail(ErrorKind::invalid_argument, id, " is not a token; they are from 0 to ",
           model.info().vocabulary - 1);
    }
    return to_python(model.detokenize(ids));
  }

  PreparedRequest prepare(nb::handle input, nb::handle options) const {
    return PyDict_Check(input.ptr()) ? request(parse<Conversation>(input, "the chat"), options)
                                     : request(parse<std::string>(input, "a prompt"), options);
  }

  Ticket submit(const PreparedRequest& request, bool stream) const {
    const auto box = std::make_shared<Mailbox<Delta>>();
    const auto end = [box](const auto&) { box->close(); };
    Listener listener{.on_reply = end, .on_failure = end};
    if (stream) listener.on_delta = [box](const Delta& delta) { box->post(delta); };
    const Generation generation =
        without_gil([&, held = engine()] { return held->submit(request, listener); });
    return {box, [generation] { generation.cancel(); },
            [generation] { return to_python(generation.wait()); }};
  }

  Ticket decide(nb::handle json, nb::handle temperature) const {
    std::optional<double> divisor;
    if (!temperature.is_none()) divisor = parse<double>(temperature, "temperature");
    const auto body = parse<std::string>(json, "the request");
    const auto start = [&](Engine& engine, const auto& end) {
      DecisionRequest request = read_decision_request(body);
      request.temperature = divisor;
      return weir::submit(engine, request, {end, end});
    };
    return gather(start, [](const Decision& decision) { return to_json(decision); });
  }

  /// Each input is a text, or its tokens.
  Ticket embed(nb::handle inputs, nb::handle options) const {
    auto request = parse<EmbeddingRequest>(options, "options");
    std::map<std::size_t, std::string> texts;
    for (const nb::handle input : inputs) {
      std::vector<Token>& tokens = request.inputs.emplace_back();
      if (PyUnicode_Check(input.ptr())) {
        read({input, "a text"}, texts[request.inputs.size() - 1]);
      } else {
        read({input, "a text's tokens"}, tokens);
      }
    }
    const auto start = [&](Engine& engine, const auto& end) {
      for (const auto& [index, text] : texts) request.inputs[index] = engine.model().tokenize(text);
      return weir::embed(engine, request, {end, end});
    };
    return gather(start, &Embeddings::vectors);
  }

  RowResults* batch(nb::handle job, nb::handle rows) const {
    return new RowResults(engine(), parse<BatchJob>(job, "the job"), rows);
  }

  Ticket rerank(nb::handle fields) const {
    const auto request = parse<RerankRequest>(fields, "the request");
    const auto start = [&](Engine& engine, const auto& end) {
      return weir::rerank(engine, request, {end, end});
    };
    return gather(start, &Ranking::scores);
  }

 private:
  /// `start` gives work in flight that calls `end`, and `pick` the part of its result for Python.
  Ticket gather(const auto& start, auto pick) const {
    const auto box = std::make_shared<Mailbox<Delta>>();
    const auto end = [box](const auto&) { box->close(); };
    const auto work = without_gil([&, held = engine()] { return start(*held, end); });
    return {box, [work] { work.cancel(); },
            [work, pick] {
              const auto result = work.wait();
              if (result.cancelled) fail(ErrorKind::invalid_argument, "the model was closed");
              return to_python(std::invoke(pick, result));
            }};
  }

  /// A share, since another thread may close the session while this one is without the GIL.
  std::shared_ptr<Engine> engine() const {
    if (!engine_) fail(ErrorKind::invalid_argument, "the model is closed; load it again");
    if (system::process_id() != process_) {
      fail(ErrorKind::invalid_argument,
           "a model cannot be used after a fork; load it in the process that uses it");
    }
    return engine_;
  }

  PreparedRequest request(const auto& input, nb::handle options) const {
    auto request = parse<Request>(options, "options");
    return without_gil([&, held = engine()] {
      request.prompt = held->model().prompt(input);
      return held->prepare(std::move(request));
    });
  }

  std::shared_ptr<Engine> engine_;
  const int process_ = system::process_id();
};

const char* class_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument: return "ArgumentError";
    case ErrorKind::context_overflow: return "ContextOverflowError";
    case ErrorKind::bad_model: return "ModelError";
    case ErrorKind::hub_refused:
    case ErrorKind::network: return "DownloadError";
    case ErrorKind::resources: return "ResourceError";
    default: return "Error";
  }
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("weir._errors").attr(class_of(error.kind()));
    PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
  }
}

}  // namespace
}  // namespace weir::python

NB_MODULE(_core, module) {
  using namespace weir;
  using namespace weir::python;
  const auto any = nb::arg().none();
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // A model that is still loaded at exit is no fault.

  module.attr("version") = version();
  module.def("next_notice", [] {
    const std::optional<std::string> notice = notices->poll();
    return notice ? to_python(*notice) : nb::none();
  });
  module.def("decode_image", [](const nb::bytes& file) {
    const std::string_view bytes(file.c_str(), file.size());
    return without_gil([&] { return decode_image(bytes); });
  });
  module.def(
      "decode_image_url",
      [](nb::handle url) {
        const auto text = parse<std::string>(url, "an image's url");
        return without_gil([&] { return decode_image_url(text); });
      },
      any);

  const nb::class_<Image> image(module, "Image");
  const nb::class_<PreparedRequest> request(module, "Request");
  nb::class_<Ticket>(module, "Ticket")
      .def("next", &Ticket::next)
      .def("cancel", [](const Ticket& ticket) { ticket.cancel(); })
      .def("result", [](const Ticket& ticket) {
        while (ticket.deltas->wait()) {
        }
        return ticket.result();
      });
  nb::class_<RowResults>(module, "RowResults").def("next", &RowResults::next);
  nb::class_<Session>(module, "Session")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle>(), any, any, any, any)
      .def("close", &Session::close)
      .def("info", &Session::info)
      .def("tokenize", &Session::tokenize, any)
      .def("detokenize", &Session::detokenize, any)
      .def("prepare", &Session::prepare, any, any)
      .def("submit", &Session::submit)
      .def("batch", &Session::batch, any, any, nb::rv_policy::take_ownership)
      .def("embed", &Session::embed, any, any)
      .def("rerank", &Session::rerank, any)
      .def("decide", &Session::decide, any, any);
}
