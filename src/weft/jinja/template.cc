#include "weft/jinja/template.h"

#include <deque>
#include <map>
#include <span>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/jinja/builtins.h"
#include "weft/jinja/loop.h"
#include "weft/jinja/operators.h"
#include "weft/jinja/print.h"
#include "weft/jinja/syntax.h"

namespace weft::jinja {
namespace {

using enum Node::Kind;

// The variables of one run of a frame.
struct Scope {
  Entries variables;
  const Scope* outer;
};
using ScopePointer = std::shared_ptr<Scope>;  // Shared only so that a macro can tell that its scope has ended.

ScopePointer Within(const ScopePointer& outer) { return std::make_shared<Scope>(Scope{{}, outer.get()}); }

enum class Flow : uint8_t { kOn, kNextItem, kLeaveLoop };

class Renderer {
 public:
  Rendering Run(const Node& root, const Entries& variables) try {
    if (const Value* messages = Find(variables, "messages"); messages != nullptr && messages->is(Value::kList)) {
      result_.turns.resize(messages->items().size());
      for (size_t i = 0; i < result_.turns.size(); ++i) {
        if (messages->items()[i].is(Value::kDict)) turn_of_[&messages->items()[i].entries()] = i;
      }
    }
    Execute(root, Within(std::make_shared<Scope>(Scope{variables, nullptr})));
    if (misplaced_span_) result_.generated.clear();
    return std::move(result_);
  } catch (const Error& error) {
    Fail("line {}: {}", line_, error.what());
  }

 private:
  // Counts a step. An error leaves line_ at the innermost node.
  template <class Result>
  Result Step(Result (Renderer::*visit)(const Node&, const ScopePointer&), const Node& node,
              const ScopePointer& scope) {
    constexpr int kMostDepth = 1000;
    const int outer = std::exchange(line_, node.line);
    Spend();
    Require(++depth_ <= kMostDepth, "macros call each other too deeply");
    Result result = (this->*visit)(node, scope);
    --depth_;
    line_ = outer;
    return result;
  }
  Flow Execute(const Node& node, const ScopePointer& scope) { return Step(&Renderer::Statement, node, scope); }
  Value Evaluate(const Node& node, const ScopePointer& scope) { return Step(&Renderer::Expression, node, scope); }

  Flow Statement(const Node& node, const ScopePointer& scope) {
    const std::vector<Node>& children = node.children;
    switch (node.kind) {
      case kFrame:  // Its scope is made by whoever sets its parameters.
      case kBlock:
        for (const Value& name : node.own) scope->variables.emplace_back(name, Value::Undefined(name.text()));
        for (const Node& child : children) {
          if (const Flow flow = Execute(child, scope); flow != Flow::kOn) return flow;
        }
        break;
      case kPrint: {
        const std::string text = Str(Evaluate(children[0], scope));
        RequireShortText(std::ssize(*out_ += text));
        break;
      }
      case kIf:
        for (size_t i = 0; i < children.size(); i += 2) {
          if (IsTrue(Evaluate(children[i], scope))) return Execute(children[i + 1], scope);
        }
        break;
      case kFor:
        return For(node, scope);
      case kSet:
        Set(children[1], Evaluate(children[0], scope), scope);
        break;
      case kGeneration: {
        const size_t begin = out_->size();
        Execute(children[0], Within(scope));
        result_.generated.push_back({begin, out_->size()});
        misplaced_span_ |= out_ != &result_.text;
        break;
      }
      default:
        return node.kind == kBreak ? Flow::kLeaveLoop : Flow::kNextItem;
    }
    return Flow::kOn;
  }

  Flow For(const Node& node, const ScopePointer& scope) {
    const auto scope_with = [&](const Value& item) {
      ScopePointer inner = Within(scope);
      Set(node.children[1], item, inner);
      return inner;
    };
    const auto loop = std::make_shared<Loop>(Evaluate(node.children[0], scope), [&](const Value& item) {
      return IsTrue(Evaluate(node.children[2].children[0], scope_with(item)));
    });
    const Value name = "loop", variable = Value::Loop([weak = std::weak_ptr(loop)](const std::string& attribute) {
                                 Require(!weak.expired(), "using a loop after its end is not supported");
                                 return weak.lock()->Attribute(attribute);
                               });
    bool finished_once = false;  // Jinja runs else unless the body has reached its end.
    while (const std::optional<Value> item = loop->Next()) {
      const ScopePointer inner = scope_with(*item);
      inner->variables.emplace_back(name, variable);
      const size_t begin = result_.text.size();
      const Flow flow = Execute(node.children[3], inner);
      if (item->is(Value::kDict) && result_.text.size() > begin && turn_of_.contains(&item->entries())) {
        result_.turns[turn_of_[&item->entries()]] = {begin, result_.text.size()};
      }
      if (flow == Flow::kLeaveLoop) break;
      finished_once |= flow == Flow::kOn;
    }
    return finished_once ? Flow::kOn : Execute(node.children[4], Within(scope));
  }

  void Set(const Node& target, const Value& value, const ScopePointer& scope) {
    if (target.kind == kTarget) return Assign(scope->variables, target.value, value);
    if (target.kind == kAttribute) {
      const Value object = Evaluate(target.children[0], scope);
      if (!object.is(Value::kNamespace)) object.Reject("a namespace");
      return Assign(object.entries(), target.value, value);
    }
    const List items = ToList(value);
    Require(items.size() == target.children.size(), "expected {} values to unpack, but got {}", target.children.size(),
            items.size());
    for (size_t i = 0; i < items.size(); ++i) Set(target.children[i], items[i], scope);
  }

  Value Expression(const Node& node, const ScopePointer& scope) {
    const auto child = [&](size_t i) { return Evaluate(node.children[i], scope); };
    switch (node.kind) {
      case kConstant:
        return node.value;
      case kVariable:
        return Look(node.value, *scope);
      case kAttribute:
        return GetAttribute(child(0), node.value);
      case kNot:
        return !IsTrue(child(0));
      case kSign:
        return Calculate("*", node.value.text() == "-" ? -1 : 1, Calculate("-", child(0), 0));
      case kAnd:
      case kOr: {
        const Value left = child(0);
        return IsTrue(left) == (node.kind == kOr) ? left : child(1);
      }
      case kChoice:
        return child(IsTrue(child(0)) ? 1 : 2);
      case kCompare:
        return Comparison(node, scope);
      case kMacro:
        return Value::Callable([this, &node, home = std::weak_ptr(scope)](const Arguments& arguments) {
          Require(!home.expired(), "calling a macro outside the block that defines it is not supported");
          return CallMacro(node, arguments, Within(home.lock()));
        });
      case kCapture:
        return Capture(node.children[0], Within(scope));
      case kCall:
      case kFilter:
      case kTest:
        return Call(node, scope);
      default:
        return Combine(node, ArgumentsOf(node.children, scope).positional);
    }
  }

  static Value Combine(const Node& node, List values) {
    switch (node.kind) {
      case kBinary:
        return Calculate(node.value.text(), values[0], values[1]);
      case kItem:
        return GetItem(values[0], values[1]);
      case kSlice:
        return GetSlice(values[0], values[1], values[2], values[3]);
      case kDictOf: {
        Entries entries;
        for (size_t i = 0; i < values.size(); i += 2) Assign(entries, values[i], values[i + 1]);
        return Value(std::move(entries));
      }
      default:
        return Value(std::move(values), node.kind == kListOf ? Value::kList : Value::kTuple);
    }
  }

  Value Look(const Value& name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const Value* value = Find(scope->variables, name)) return *value;
    }
    if (name.text() != "namespace") return FindGlobal(name.text());
    return Value::Callable([this](const Arguments& arguments) {
      Entries& entries = namespaces_.emplace_back(DictOf(arguments));
      Spend(2 * Budget::kStep * std::ssize(entries));
      return Value::Namespace(entries);
    });
  }

  bool Comparison(const Node& node, const ScopePointer& scope) {
    Value left = Evaluate(node.children[0], scope);
    for (const Node& next : std::span(node.children).subspan(1)) {
      const Value right = Evaluate(next.children[0], scope);
      if (!Compare(next.value.text(), std::exchange(left, right), right)) return false;
    }
    return true;
  }

  Arguments ArgumentsOf(std::span<const Node> nodes, const ScopePointer& scope) {
    Arguments arguments;
    for (const Node& node : nodes) {
      if (node.kind == kNamed) {
        Assign(arguments.named, node.value, Evaluate(node.children[0], scope));
      } else {
        arguments.positional.push_back(Evaluate(node, scope));
      }
    }
    return arguments;
  }

  Value Call(const Node& node, const ScopePointer& scope) {
    const Value first = Evaluate(node.children[0], scope);
    const Arguments arguments = ArgumentsOf(std::span(node.children).subspan(1), scope);
    if (node.kind == kCall) return first.function()(arguments);
    if (node.kind == kTest) return ApplyTest(node.value.text(), first, arguments);
    return ApplyFilter(node.value.text(), first, arguments);
  }

  Value CallMacro(const Node& macro, const Arguments& arguments, const ScopePointer& scope) {
    const std::span declared = std::span(macro.children).first(macro.children.size() - 1);
    std::vector<Parameter> parameters;
    for (const Node& node : declared) parameters.push_back({node.value.text(), Value::Undefined(node.value.text())});
    List values(declared.size());
    arguments.Bind(parameters, values);
    for (size_t i = 0; i < declared.size(); ++i) Assign(scope->variables, declared[i].value, values[i]);
    for (const Node& node : declared.subspan(arguments.positional.size())) {  // A default may use the other parameters.
      if (Find(arguments.named, node.value) == nullptr)
        Assign(scope->variables, node.value, Evaluate(node.children[0], scope));
    }
    return Capture(macro.children.back(), scope);
  }

  Value Capture(const Node& frame, const ScopePointer& scope) {
    std::string text;
    std::string* outer = std::exchange(out_, &text);
    Execute(frame, scope);
    out_ = outer;
    return text;
  }

  Rendering result_;
  std::string* out_ = &result_.text;
  std::deque<Entries> namespaces_;
  std::map<const Entries*, size_t> turn_of_;  // Slices and filters hand on the same dicts.
  bool misplaced_span_ = false;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source) {
  Require(source.size() <= kMostSourceBytes, "line 1: it is longer than the limit of {} MiB", kMostSourceBytes >> 20);
  Require(ScanUtf8(source).valid == source.size(), "line 1: it is not valid UTF-8");
  const Budget budget(Budget::kUsual);
  root_ = std::make_shared<Node>(Parse(source));
}

Rendering Template::Render(const Entries& variables, int64_t work) const {
  const Budget budget(work);
  return Renderer().Run(*root_, variables);
}

}  // namespace weft::jinja
