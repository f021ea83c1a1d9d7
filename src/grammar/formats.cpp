#include "grammar/formats.h"

#include <map>
#include <mutex>
#include <string>

#include "grammar/pattern.h"

namespace weir::grammar {
namespace {

/// RFC 3339, from the year 1.
std::string date() {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  return concat(R"((?!0000)(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)",
                R"((0[13578]|1[02])-31)|(\d\d)", by_four, "|", by_four, "00)-02-29)");
}

/// RFC 3339, without leap seconds.
std::string time() {
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  return concat(minute, R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])", minute, ")");
}

/// RFC 3339, appendix A.
std::string duration() {
  const std::string n = R"(\d{1,6})";
  const std::string minutes = concat(n, "M(", n, "S)?");
  const std::string months = concat(n, "M(", n, "D)?");
  const std::string clock = concat("T(", n, "H(", minutes, ")?|", minutes, "|", n, "S)");
  return concat("P((", n, "Y(", months, ")?|", months, "|", n, "D)(", clock, ")?|", clock, "|", n,
                "W)");
}

std::string ipv4() {
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  return concat(octet, R"((\.)", octet, "){3}");
}

/// Eight groups, or up to seven around a "::".
std::string ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int min, int max) {
    return concat(group, "(:", group, "){", min - 1, ",", max - 1, "}");
  };
  std::string forms = groups(8, 8);
  for (int before = 0; before <= 7; ++before) {
    forms += concat("|", before > 0 ? groups(before, before) : "",
                    "::", before < 7 ? concat("(", groups(1, 7 - before), ")?") : "");
  }
  return forms;
}

/// The counts keep a name within 253 characters, and an address within 254.
std::string label() { return "[A-Za-z0-9]((?!--)[A-Za-z0-9-]){0,29}[A-Za-z0-9]|[A-Za-z0-9]"; }
std::string hostname() { return concat("((", label(), R"()\.){0,6}(?=[A-Za-z])()", label(), ")"); }
std::string domain() { return concat("((", label(), R"()\.){1,5}[A-Za-z]{2,24})"); }
std::string email() { return R"((?=[^@]{1,64}@)[\w%+'-]+(\.[\w%+'-]+)*@)" + domain(); }

/// RFC 3986: one character of a path's segment, and what may follow a path.
std::string path_letter() { return R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))"; }
std::string path() { return concat("(/", path_letter(), "*)*"); }
std::string query() {
  const std::string text = concat("(", path_letter(), "|[/?])*");
  return concat(R"((\?)", text, ")?(#", text, ")?");
}

/// URL parsers insist on a host after the web's schemes, so those always get one.
std::string uri() {
  const std::string host = concat(R"((([A-Za-z0-9]+(-[A-Za-z0-9]+)*\.)*[A-Za-z][A-Za-z0-9]*)",
                                  "(-[A-Za-z0-9]+)*|", ipv4(), ")");
  const std::string port = R"((:([1-5]\d{4}|[1-9]\d{0,3}))?)";
  return concat("((?!file:)[a-z][a-z0-9+.-]{0,15}://", host, port, path(), "|file:///",
                path_letter(), "*", path(), "|(mailto|urn|tel|data):", path_letter(), "+", path(),
                ")", query());
}

std::string uri_reference() {
  return concat(uri(), "|(?!//)((?!:)", path_letter(), ")*", path(), query());
}

std::string uuid(std::string_view version, std::string_view variant) {
  const std::string_view hex = "[0-9a-fA-F]";
  return concat(hex, "{8}-", hex, "{4}-", version, hex, "{3}-", variant, hex, "{3}-", hex, "{12}");
}

/// Empty for an unknown name.
std::string pattern_of(std::string_view name) {
  std::string pointer = "(/([^~/]|~[01])*)*";
  if (name == "date") return date();
  if (name == "time") return time();
  if (name == "date-time") return date() + "T" + time();
  if (name == "duration") return duration();
  if (name == "email" || name == "idn-email") return email();
  if (name == "hostname" || name == "idn-hostname") return hostname();
  if (name == "ipv4") return ipv4();
  if (name == "ipv6") return ipv6();
  if (name == "uri" || name == "iri") return uri();
  if (name == "uri-reference" || name == "iri-reference") return uri_reference();
  if (name == "json-pointer") return pointer;
  if (name == "relative-json-pointer") return R"((0|[1-9]\d?)(#|)" + pointer + ")";
  if (name == "uuid") return uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
  if (name.size() == 5 && name.starts_with("uuid") && name[4] >= '1' && name[4] <= '8') {
    return uuid(name.substr(4), "[89abAB]");  // Pydantic's UUID4 and its kin.
  }
  return {};
}

}  // namespace

const Dfa* format_strings(std::string_view name) {
  const std::string pattern = pattern_of(name);
  if (pattern.empty()) return nullptr;
  static std::mutex mutex;
  static std::map<std::string, Dfa> compiled;
  const std::lock_guard lock(mutex);
  auto entry = compiled.find(pattern);
  if (entry == compiled.end()) {
    Budget budget;
    entry = compiled.emplace(pattern, compile_pattern("^(" + pattern + ")$", budget)).first;
  }
  return &entry->second;
}

}  // namespace weir::grammar
