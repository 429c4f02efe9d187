#pragma once

#include <memory>

#include "core/language/syntax/source.h"
#include "core/language/syntax/tree.h"

namespace gradwire::language {

// Throws a GraphError that has its location.
std::unique_ptr<const Module> ParseModule(const Source& source);

}  // namespace gradwire::language
