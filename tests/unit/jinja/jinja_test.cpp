// Marks and limits. tests/python compares what templates print with transformers.
#include "jinja/json.h"
#include "jinja/template.h"
#include "support/small_stack.h"
#include "support/testing.h"

namespace weir::jinja {
namespace {

using test::fails_with;

/// The output, with what is marked as a user's in «».
std::string render(const std::string& source, const Limits& limits = {}) {
  const auto variables = parse_json(R"({"u": " a<b>\n", "d": {"k": ["v", 1]}})");
  const MarkedText text = Template(source).render(variables.value_or(Value()).dict(), limits);
  std::string shown = text.bytes();
  for (auto span = text.user_spans().rbegin(); span != text.user_spans().rend(); ++span) {
    shown.insert(span->end, "»").insert(span->begin, "«");
  }
  return shown;
}

std::string repeated(std::string_view text, int count) {
  std::string out;
  while (count-- > 0) out += text;
  return out;
}

TEST(Jinja, AUsersBytesStayMarked) {
  const char* const cases[][2] = {
      {"'[' + u ~ ']'", "[« a<b>\n»]"},
      {"('x' + u)[:3]", "x« a»"},
      {"('x' + u)[::-2]", "«\nba»x"},
      {"u[2]", "«<»"},
      {"u | trim * 2", "«a<b>a<b>»"},
      {"u.split('<') | join('<')", "« a»<«b>\n»"},
      {"u.partition('<') | join", "« a<b>\n»"},
      {"u | list | first", "« »"},
      {"u | replace('a', '<s>')", "« »<s>«<b>\n»"},
      {"'x-' | replace('-', u)", "x« a<b>\n»"},
      {"('x' + u) | upper", "X« A<B>\n»"},
      {"(u + 'x') | indent(1)", "« a<b>»\n x"},
      {"u | tojson", R"("« a<b>\n»")"},
      {"d | tojson", R"({"«k»": ["«v»", 1]})"},
      {"d", "{'«k»': ['«v»', 1]}"},
      {"'(%s)' % u", "(« a<b>\n»)"},
      {"(u + '{}').format('x')", "« a<b>\n»x"},
      {"strftime_now(u)", "« a<b>\n»"},
  };
  for (const auto& [expression, expected] : cases) {
    EXPECT_EQ(render(std::string("{{ ") + expression + " }}"), expected) << expression;
  }
  EXPECT_EQ(
      render("{% macro m(a) %}[{{ a }}]{% endmacro %}{% set s %}{{ m(u) }}{% endset %}{{ s }}"),
      "[« a<b>\n»]");
}

TEST(Jinja, RecursionStopsBeforeASmallStackEnds) {
  test::on_small_stack([] {
    EXPECT_THROW(render("{% macro f(n) %}{{ f(n) }}{% endmacro %}{{ f(1) }}"), Error);
    EXPECT_THROW(render("{{ " + std::string(5000, '(')), Error);
  });
}

TEST(Jinja, AHostileTemplateIsAnError) {
  const std::string grow = "{% set n = namespace(v='x', w='x') %}{% for i in range(150) %}";
  const std::string cases[][2] = {
      {"{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "steps"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses"},
      {"{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "recurses"},
      {"{{ 'xxxxxxxx' * 10**15 }}", "memory"},
      {"{{ [1] * 10**15 }}", "memory"},
      {"{{ 9 ** 999999999999 }}", "64 bits"},
      {"{{ [[1]] | tojson(indent=10**15) }}", "steps"},
      {grow + "{% set n.v = n.v + n.v %}{% endfor %}", "memory"},
      {grow + "{{ 'xxxxxxxxxx' * 1000 }}{% endfor %}", "memory"},
      {grow + "{% set n.v = [[n.v]] %}{% endfor %}", "nests"},
      {grow + "{% set n.v = [n.v].copy %}{% endfor %}", "nests"},
      {grow + "{% set n.v = [n.v, n.v] %}{% endfor %}{{ n.v | tojson }}", "steps"},
      {grow + "{% set n.v, n.w = [n.v, n.v], [n.w, n.w] %}{% endfor %}{{ n.v == n.w }}", "steps"},
      {grow + "{% macro f() %}{% endmacro %}{% set n.v = f %}{% endfor %}{{ n.v() }}", "outside"},
  };
  for (const auto& parts : cases) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, parts[1], [&] {
      render(parts[0], {.steps = 200'000, .bytes = 1 << 20});
    })) << parts[0];
  }
}

TEST(Jinja, ChainsAndRingsOfNamespacesAreFreed) {
  EXPECT_EQ(render("{% set n = namespace(v=1) %}{% set n.me = n %}{% for i in range(99999) %}"
                   "{% set n.v = namespace(v=n.v) %}{% endfor %}{{ n.me.me is defined }}"),
            "True");
}

TEST(Jinja, DeepSyntaxIsAnError) {
  for (const char* part : {"(", "[", "-", "not ", "1 + ", "a.", "a | ", "1 if 1 else "}) {
    EXPECT_TRUE(fails_with(ErrorKind::bad_model, "line 1: ", [&] {
      Template("{{ " + repeated(part, 5000) + "a" +
               repeated(*part == '(' || *part == '[' ? ")" : "", 5000) + " }}");
    })) << part;
  }
  EXPECT_TRUE(
      fails_with(ErrorKind::bad_model, "nests", [] { Template(repeated("{% if 1 %}", 5000)); }));
}

TEST(Jinja, ErrorsNameTheLine) {
  EXPECT_TRUE(fails_with(ErrorKind::bad_model, "line 3: expected an expression",
                         [] { Template("{{ 'a\n' }}\n{{ * }}"); }));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "line 2: 'b' is undefined",
                         [] { render("{% if u %}\n{{ d.b.c }}\n{% endif %}"); }));
}

}  // namespace
}  // namespace weir::jinja
