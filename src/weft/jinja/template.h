#pragma once

#include "weft/jinja/budget.h"
#include "weft/jinja/value.h"

namespace weft::jinja {

struct Node;

struct Rendering {
  struct Span {
    size_t begin, end;  // Bytes of `text`.
  };
  std::string text;
  // What lies within {% generation %} tags. Empty if a macro or a {% set %} holds one, as its place is then unknown.
  std::vector<Span> generated;
  // For each item of the variable `messages`, what a loop over them wrote for it. Empty if none wrote to the text.
  std::vector<Span> turns;
};

// A Jinja template in the environment that transformers gives chat templates. It renders as it does there, or throws an
// Error that starts with the line. Immutable, cheap to copy and thread-safe.
class Template {
 public:
  static constexpr size_t kMostSourceBytes = 1 << 20;

  explicit Template(std::string_view source);

  Rendering Render(const Entries& variables, int64_t work = Budget::kUsual) const;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace weft::jinja
