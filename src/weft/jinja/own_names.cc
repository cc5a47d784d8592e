#include <set>

#include "weft/jinja/syntax.h"

namespace weft::jinja {
namespace {

using enum Node::Kind;

// Jinja settles what a name means when it compiles. If a frame sets a name, outside any `if`, before it or a frame
// around it has a use for that name, the frames within it never see the caller's variable of that name.
class Frame {
 public:
  Frame(Node& frame, const Frame* outer) : frame_(frame), outer_(outer) {
    for (const Value& parameter : std::exchange(frame.own, {})) known_.insert(parameter.text());
    for (Node& child : frame.children) Visit(child, /*certain=*/true);
    for (Node* inner : inner_) const Frame visited(*inner, this);
  }

 private:
  bool Knows(const std::string& name) const {
    return known_.contains(name) || (outer_ != nullptr && outer_->Knows(name));
  }

  void Visit(Node& node, bool certain) {
    if (node.kind == kFrame) return inner_.push_back(&node);
    if (node.kind == kTarget && certain && !Knows(node.value.text())) frame_.own.push_back(node.value);
    if (node.kind == kTarget || node.kind == kVariable) known_.insert(node.value.text());
    for (Node& child : node.children) {
      if (node.kind != kFor || &child != &node.children[1]) Visit(child, certain && node.kind != kIf);
    }
  }

  Node& frame_;
  const Frame* outer_;
  std::set<std::string> known_;
  std::vector<Node*> inner_;
};

}  // namespace

void FindOwnNames(Node& frame) { const Frame visited(frame, nullptr); }

}  // namespace weft::jinja
