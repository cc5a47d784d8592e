#pragma once

#include "weft/jinja/value.h"

namespace weft::jinja {

// A part of a parsed template. The comments list the children.
struct Node {
  enum class Kind : uint8_t {
    // Expressions.
    kConstant,
    kVariable,
    kListOf,     // Items.
    kTupleOf,    // Items.
    kDictOf,     // Keys and values in turn.
    kAttribute,  // Object.
    kItem,       // Object, key.
    kSlice,      // Object, start, stop, step.
    kCall,       // Function, arguments.
    kFilter,     // Subject, arguments.
    kTest,       // Subject, arguments.
    kNamed,      // An argument: its value.
    kNot,        // Operand.
    kSign,       // Operand.
    kBinary,     // Left, right.
    kCompare,    // First, and a kNamed for each operator and its right side.
    kAnd,        // Left, right.
    kOr,         // Left, right.
    kChoice,     // Condition, then, else.
    kMacro,      // A kNamed for each parameter with its default, and a frame.
    kCapture,    // A frame, whose output is the value.
    // Statements.
    kBlock,       // Statements.
    kFrame,       // The same, with variables of their own.
    kPrint,       // Value.
    kIf,          // Conditions and blocks in turn.
    kFor,         // Items, target, and frames for the condition (an expression), the body and else.
    kSet,         // Value, target.
    kTarget,      // A name that is set. A target may also be a kTupleOf of targets, or a kAttribute of a namespace.
    kGeneration,  // Frame.
    kBreak,
    kContinue,
  };

  Kind kind;
  int line = 0;
  int depth = 0;
  Value value;  // A constant; otherwise the name or the operator.
  std::vector<Node> children;
  List own;  // Of a frame: names that are undefined in it until it sets them, whatever they are outside.
};

// The template as a kFrame.
Node Parse(std::string_view source);

// Fills in `own` for the frame and those within it. Until then it holds their parameters.
void FindOwnNames(Node& frame);

}  // namespace weft::jinja
