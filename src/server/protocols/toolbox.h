#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/body.h"
#include "weir/request.h"

namespace weir::server {

/// A request's tools, in the shape that chat templates expect, whichever protocol they came in.
class Toolbox {
 public:
  /// `definition` is a Chat Completions tool. A second tool of one name is refused at `source`.
  void add(const Cursor& source, const std::string& name, const Json& definition, bool strict);

  /// The same from its parts. An empty description is left out, and no schema is no parameters.
  void add(const Cursor& source, const std::string& name, const std::string& description,
           const Json* schema, bool strict);

  /// A tool that takes free text, which the model gives as the argument `input`. Its grammar is
  /// only shown.
  void add_custom(const Cursor& source, const std::string& name, const std::string& description,
                  const Cursor& format);

  /// Leaves out one that the protocol's own servers would run or define. A request that has only
  /// such tools is refused by `move_into`.
  void add_hosted(const Cursor& tool);

  bool empty() const { return tools_.empty(); }
  bool has(const std::string& name) const { return index_.contains(name); }

  /// Leaves only these tools.
  void restrict_to(const Cursor& source, const std::vector<std::string>& names);

  /// "auto", "none", or "required" or its synonym "any", from `source`.
  void choose_mode(const Cursor& source, std::string_view mode);
  void choose_tool(const Cursor& source, const std::string& name);

  void move_into(Conversation& conversation, Request& request);

 private:
  struct Tool {
    std::string name;
    std::string definition;
    bool strict = false;
    bool offered = true;
  };

  Tool& find(const Cursor& source, const std::string& name);

  std::vector<Tool> tools_;
  std::map<std::string, std::size_t> index_;
  ToolChoice choice_;
  std::optional<Cursor> hosted_;
};

/// The arguments for a custom tool's text, and back. If the model gave others, the tool gets them
/// all.
std::string custom_arguments(const std::string& input);
std::string custom_input(const std::string& arguments);

}  // namespace weir::server
