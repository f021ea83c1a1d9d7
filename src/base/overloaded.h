#pragma once

namespace weir {

/// A visitor for std::visit, from a lambda for each alternative. One that is missed is an error.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace weir
