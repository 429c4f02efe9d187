#pragma once

namespace gradwire::server {

// The build defines the macro from the project's version.
inline constexpr const char* kVersion = GRADWIRE_VERSION;

}  // namespace gradwire::server
