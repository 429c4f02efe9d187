#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define GW_RETURN_IF_ERROR(expression)                            \
  do {                                                            \
    if (absl::Status gw_status = (expression); !gw_status.ok()) { \
      return gw_status;                                           \
    }                                                             \
  } while (false)

// GW_ASSIGN_OR_RETURN(Plan plan, Compile(...));
#define GW_ASSIGN_OR_RETURN(target, ...) \
  GW_ASSIGN_OR_RETURN_AS(GW_JOIN(gw_result_, __LINE__), target, __VA_ARGS__)

#define GW_ASSIGN_OR_RETURN_AS(result, target, ...)    \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)

#define GW_JOIN(a, b) GW_JOIN_TOKENS(a, b)
#define GW_JOIN_TOKENS(a, b) a##b
