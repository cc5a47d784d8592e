#include <algorithm>
#include <array>

#include "weft/base/error.h"
#include "weft/jinja/lexer.h"
#include "weft/jinja/syntax.h"

namespace weft::jinja {
namespace {

using enum Node::Kind;
using enum Token::Kind;
using Words = std::initializer_list<std::string_view>;

constexpr int kMostDepth = 200;

void RequireShallow(int depth) { Require(depth <= kMostDepth, "it is nested more than {} deep", kMostDepth); }

void Append(Node& parent, Node child) {
  parent.depth = std::max(parent.depth, child.depth + 1);
  RequireShallow(parent.depth);
  parent.children.push_back(std::move(child));
}

void CollectNames(const Node& target, List& names) {
  if (target.kind == kTarget) names.push_back(target.value);
  for (const Node& part : target.children) CollectNames(part, names);
}

// The grammar and its precedences are Jinja's, which are not quite Python's.
class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Node Run() try { return Body(kFrame, {}); } catch (const Error& error) {
    Fail("line {}: {}", Peek().line, error.what());
  }

 private:
  const Token& Peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }

  bool At(Words words, size_t ahead = 0) const {
    const Token& token = Peek(ahead);
    return (token.kind == kName || token.kind == kOperator) && std::ranges::count(words, token.text) > 0;
  }

  bool Accept(std::string_view word) { return At({word}) && ++at_ > 0; }

  [[noreturn]] void Unexpected(std::string_view expected) const {
    Fail("expected {}, but got {}", expected, Peek().kind == kEnd ? "the end of the template" : Peek().text);
  }

  void Expect(std::string_view word) {
    if (!Accept(word)) Unexpected(word);
  }

  const std::string& Take(Token::Kind kind, std::string_view expected) {
    if (Peek().kind != kind) Unexpected(expected);
    return tokens_[at_++].text;
  }
  const std::string& Name() { return Take(kName, "a name"); }
  const std::string& Word() { return tokens_[at_++].text; }
  void Close() { Take(kClose, "the end of the tag"); }

  template <class... Children>
  Node Make(Node::Kind kind, Value value = {}, Children... children) const {
    Node node{.kind = kind, .line = tokens_[at_ - std::min<size_t>(at_, 1)].line, .value = std::move(value)};
    (Append(node, std::move(children)), ...);
    return node;
  }

  // Calls `item` for each of the items up to `closer`.
  void Items(std::string_view closer, const std::function<void()>& item) {
    while (!Accept(closer)) {
      item();
      if (!At({closer})) Expect(",");
    }
  }

  Node Deeper(Node (Parser::*parse)()) {
    RequireShallow(++depth_);
    Node node = (this->*parse)();
    --depth_;
    return node;
  }

  // Up to the tag that starts with one of `ends`, whose name is then next.
  Node Body(Node::Kind kind, Words ends) {
    Node body = Make(kind);
    while (Peek().kind != kEnd) {
      const Token& token = tokens_[at_++];
      if (token.kind == kText) {
        Append(body, Make(kPrint, {}, Make(kConstant, token.text)));
        continue;
      }
      if (token.kind == kOpenTag && At(ends)) return body;
      Append(body, token.kind == kOpenTag ? Deeper(&Parser::Statement) : Make(kPrint, {}, Tuple(&Parser::Expression)));
      Close();
    }
    if (ends.size() > 0) Unexpected(*std::rbegin(ends));
    return body;
  }

  // The end of a tag, and a body up to and with the name `end`. No loop outside it can be left from within.
  Node Enclosed(std::string_view end) {
    Close();
    const bool outer = std::exchange(in_loop_, false);
    Node frame = Body(kFrame, {end});
    in_loop_ = outer;
    Expect(end);
    return frame;
  }

  Node Statement() {
    const std::string& tag = Take(kName, "a tag");
    if (tag == "if") return If();
    if (tag == "for") return For();
    if (tag == "set") return Set();
    if (tag == "generation") return Make(kGeneration, {}, Enclosed("endgeneration"));
    if (tag == "filter") return Make(kPrint, {}, Filtered("endfilter", /*bare=*/true));
    if (tag == "macro") {
      Node name = Make(kTarget, Name());
      return Make(kSet, {}, Macro(), std::move(name));
    }
    if (tag == "break" || tag == "continue") {
      Require(in_loop_, "{} is not directly within a loop", tag);
      return Make(tag == "break" ? kBreak : kContinue);
    }
    Require(!tag.starts_with("end") && !tag.starts_with("el"), "{} is out of place", tag);
    Fail("the tag {} is not supported", tag);
  }

  Node If() {
    Node node = Make(kIf);
    do {
      Append(node, Tuple(&Parser::Or));
      Close();
      Append(node, Body(kBlock, {"elif", "else", "endif"}));
    } while (Accept("elif"));
    if (Accept("else")) {
      Close();
      Append(node, Make(kConstant, true));
      Append(node, Body(kBlock, {"endif"}));
    }
    Expect("endif");
    return node;
  }

  Node For() {
    Node target = Tuple(&Parser::Target);
    List names{"loop"};
    CollectNames(target, names);
    Expect("in");
    Node node = Make(kFor, {}, Tuple(&Parser::Or), std::move(target));
    Append(node, Make(kFrame, {}, Accept("if") ? Expression() : Make(kConstant, true)));
    Require(!At({"recursive"}), "a recursive loop is not supported");
    Close();
    const bool outer = std::exchange(in_loop_, true);
    Append(node, Body(kFrame, {"else", "endfor"}));
    in_loop_ = outer;
    node.children.back().own = std::move(names);
    const bool has_else = Accept("else");
    if (has_else) Close();
    Append(node, has_else ? Body(kFrame, {"endfor"}) : Make(kFrame));
    Expect("endfor");
    return node;
  }

  Node Set() {
    Node target = Tuple(&Parser::Target);
    Node value = Accept("=") ? Tuple(&Parser::Expression) : Filtered("endset", /*bare=*/false);
    return Make(kSet, {}, std::move(value), std::move(target));
  }

  Node Target() {
    if (Accept("(")) {
      Node tuple = Tuple(&Parser::Target);
      Expect(")");
      return tuple;
    }
    const std::string& name = Name();
    return Accept(".") ? Make(kAttribute, Name(), Make(kVariable, name)) : Make(kTarget, name);
  }

  // The output of a body, through the filters that are written before it.
  Node Filtered(std::string_view end, bool bare) {
    std::vector<Node> filters;
    while (std::exchange(bare, false) || Accept("|")) filters.push_back(Filter(Make(kConstant)));
    Node node = Make(kCapture, {}, Enclosed(end));
    for (Node& filter : filters) {
      filter.depth = std::max(filter.depth, node.depth + 1);
      RequireShallow(filter.depth);
      filter.children[0] = std::move(node);
      node = std::move(filter);
    }
    return node;
  }

  Node Macro() {
    Node macro = Make(kMacro);
    List names;
    Expect("(");
    Items(")", [&] {
      const Value name = names.emplace_back(Name());
      Append(macro, Make(kNamed, name, Accept("=") ? Expression() : Make(kConstant, Value::Undefined(name.text()))));
    });
    Append(macro, Enclosed("endmacro"));
    macro.children.back().own = std::move(names);
    return macro;
  }

  // One item, or several with commas and no brackets.
  Node Tuple(Node (Parser::*item)()) {
    Node first = Deeper(item);
    if (!At({","})) return first;
    Node tuple = Make(kTupleOf, {}, std::move(first));
    while (Accept(",") && Peek().kind != kClose && !At({")", "in"})) Append(tuple, Deeper(item));
    return tuple;
  }

  Node Expression() {
    Node node = Deeper(&Parser::Or);
    while (Accept("if")) {
      Node condition = Or();
      Node otherwise = Accept("else") ? Deeper(&Parser::Expression) : Make(kConstant, Value::Undefined("else"));
      node = Make(kChoice, {}, std::move(condition), std::move(node), std::move(otherwise));
    }
    return node;
  }

  Node Chain(Node::Kind kind, Words operators, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (At(operators)) {
      node = Make(kind, Word(), std::move(node));
      Append(node, (this->*operand)());
    }
    return node;
  }

  Node Or() { return Chain(kOr, {"or"}, &Parser::And); }
  Node And() { return Chain(kAnd, {"and"}, &Parser::Not); }
  Node Not() { return Accept("not") ? Make(kNot, {}, Deeper(&Parser::Not)) : Comparison(); }

  Node Comparison() {
    const auto at_operator = [&] {
      return At({"==", "!=", "<", "<=", ">", ">=", "in"}) || (At({"not"}) && At({"in"}, 1));
    };
    Node first = Sum();
    if (!at_operator()) return first;
    Node node = Make(kCompare, {}, std::move(first));
    while (at_operator()) {
      const std::string comparison = Accept("not") ? "not " + Word() : Word();
      Append(node, Make(kNamed, comparison, Sum()));
    }
    return node;
  }

  Node Sum() { return Chain(kBinary, {"+", "-"}, &Parser::Concatenation); }
  Node Concatenation() { return Chain(kBinary, {"~"}, &Parser::Product); }
  Node Product() { return Chain(kBinary, {"*", "/", "//", "%"}, &Parser::Power); }
  Node Power() { return Chain(kBinary, {"**"}, &Parser::Piped); }

  Node Piped() {
    Node node = Signed();
    while (At({"|", "is"})) node = Word() == "|" ? Filter(std::move(node)) : Test(std::move(node));
    return node;
  }

  Node Signed() {
    if (!At({"-", "+"})) return Postfix();
    const std::string& sign = Word();
    return Make(kSign, sign, Deeper(&Parser::Signed));
  }

  Node Filter(Node subject) {
    Node node = Make(kFilter, Name(), std::move(subject));
    if (Accept("(")) ArgumentsOf(node);
    return node;
  }

  Node Test(Node subject) {
    const bool negated = Accept("not");
    Node node = Make(kTest, Name(), std::move(subject));
    if (Accept("(")) {
      ArgumentsOf(node);
    } else if (Peek().kind == kLiteral || At({"[", "{"}) || (Peek().kind == kName && !At({"else", "or", "and"}))) {
      Append(node, Postfix());
    }
    return negated ? Make(kNot, {}, std::move(node)) : std::move(node);
  }

  void ArgumentsOf(Node& call) {
    Items(")", [&] {
      Require(!At({"*", "**"}), "unpacking arguments with * is not supported");
      if (Peek().kind != kName || !At({"="}, 1)) return Append(call, Expression());
      const std::string& name = Name();
      Expect("=");
      Append(call, Make(kNamed, name, Expression()));
    });
  }

  Node Postfix() {
    for (Node node = Primary();;) {
      if (Accept("(")) {
        node = Make(kCall, {}, std::move(node));
        ArgumentsOf(node);
      } else if (Accept("[")) {
        node = Subscript(std::move(node));
      } else if (!Accept(".")) {
        return node;
      } else if (Peek().value.is(Value::kInt)) {
        node = Make(kItem, {}, std::move(node), Primary());
      } else {
        node = Make(kAttribute, Name(), std::move(node));
      }
    }
  }

  Node Subscript(Node object) {
    const auto bound = [&] { return At({":", "]"}) ? Make(kConstant) : Expression(); };
    Node node = Make(kItem, {}, std::move(object), At({":"}) ? Make(kConstant) : Expression());
    if (Accept(":")) {
      node.kind = kSlice;
      Append(node, bound());
      Append(node, Accept(":") ? bound() : Make(kConstant));
    }
    Expect("]");
    return node;
  }

  Node Primary() {
    if (At({"true", "True", "false", "False"})) return Make(kConstant, Word().size() == 4);
    if (Accept("none") || Accept("None")) return Make(kConstant);
    if (Peek().kind == kName) return Make(kVariable, Name());
    if (Peek().value.is(Value::kString)) {
      std::string text;
      while (Peek().value.is(Value::kString)) text += tokens_[at_++].value.text();
      return Make(kConstant, text);
    }
    if (Peek().kind == kLiteral) return Make(kConstant, tokens_[at_++].value);
    if (Accept("(")) {
      Node node = At({")"}) ? Make(kTupleOf) : Tuple(&Parser::Expression);
      Expect(")");
      return node;
    }
    if (!At({"[", "{"})) Unexpected("an expression");
    Node node = Make(Word() == "[" ? kListOf : kDictOf);
    Items(node.kind == kListOf ? "]" : "}", [&] {
      Append(node, Expression());
      if (node.kind == kListOf) return;
      Expect(":");
      Append(node, Expression());
    });
    return node;
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Node Parse(std::string_view source) {
  Node root = Parser(Lex(source)).Run();
  FindOwnNames(root);
  return root;
}

}  // namespace weft::jinja
