#pragma once

#include <string>

#include "weft/base/error.h"

namespace weft {

// Why a request failed, in the terms of OpenAI's error object.
class ApiError : public Error {
 public:
  ApiError(int status, const std::string& message, std::string param = {}, std::string code = {})
      : Error(message), status(status), param(std::move(param)), code(std::move(code)) {}

  int status;
  std::string param;  // The parameter at fault, if one is.
  std::string code;
};

// Unless `condition` holds, fails with a 400 whose message starts with the parameter's name.
template <class... Args>
void RequireOf(const std::string& param, bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw ApiError(400, param + " " + fmt::format(message, std::forward<Args>(args)...), param);
}

}  // namespace weft
