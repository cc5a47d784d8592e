#pragma once

#include <span>
#include <string>

namespace weft {

// Each takes the arguments after its name and returns the exit status. main.cc handles --help and prints errors.
int TrainCommand(std::span<const std::string> args);
int SftCommand(std::span<const std::string> args);
int DpoCommand(std::span<const std::string> args);
int RlCommand(std::span<const std::string> args);
int DistillCommand(std::span<const std::string> args);
int CheckCommand(std::span<const std::string> args);
int DecodeCommand(std::span<const std::string> args);
int ChatCommand(std::span<const std::string> args);
int ServeCommand(std::span<const std::string> args);
int ExportCommand(std::span<const std::string> args);
int EvalCommand(std::span<const std::string> args);
int ReportCommand(std::span<const std::string> args);
int BenchCommand(std::span<const std::string> args);
int CompileCommand(std::span<const std::string> args);
int DevicesCommand(std::span<const std::string> args);
int PlanCommand(std::span<const std::string> args);
int ModelsCommand(std::span<const std::string> args);
int ConfigCommand(std::span<const std::string> args);
int DataCommand(std::span<const std::string> args);
int TokenizerCommand(std::span<const std::string> args);
int CompletionCommand(std::span<const std::string> args);
int HelpCommand(std::span<const std::string> args);

}  // namespace weft
