// Gives XLA a handler of its typed FFI. It uses the C interface, since the wheels of
// TensorFlow 2.18 and 2.19 lack the C++ one.

#pragma once

#include <cstring>
#include <string>

#include "xla/ffi/api/c_api.h"

namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();  // Its header includes files that wheels lack.
}

namespace tfops::xla_bridge {
namespace {

// XLA has renamed the function that reads an error. Only one of these two compiles.
template <class Api>
auto ErrorReader(const Api* api, int) -> decltype(api->XLA_FFI_Error_GetDetails) {
  return api->XLA_FFI_Error_GetDetails;
}
template <class Api>
auto ErrorReader(const Api* api, long) -> decltype(api->XLA_FFI_Error_GetMessage) {
  return api->XLA_FFI_Error_GetMessage;
}

template <class Args>
std::string MessageOf(XLA_FFI_Error* error, void (*read)(Args*)) {
  Args args{sizeof(Args), nullptr, error};
  read(&args);
  return args.message;
}

// Returns XLA's error message, or an empty string if XLA now has a handler of this name.
std::string RegisterHandler(const char* name, XLA_FFI_Handler* handler) {
  const XLA_FFI_Api* api = xla::ffi::GetXlaFfiApi();
  XLA_FFI_Handler_Register_Args args{XLA_FFI_Handler_Register_Args_STRUCT_SIZE};
  args.name = {name, std::strlen(name)};
  args.platform = {"Host", std::strlen("Host")};
  args.bundle.execute = handler;
  XLA_FFI_Error* error = api->XLA_FFI_Handler_Register(&args);
  if (!error) return "";

  const std::string message = MessageOf(error, ErrorReader(api, 0));
  XLA_FFI_Error_Destroy_Args destroyed{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
  api->XLA_FFI_Error_Destroy(&destroyed);
  // An earlier bridge has registered the name, and its handler serves this bridge too.
  return message.find("Duplicate FFI handler") == message.npos ? message : "";
}

}  // namespace
}  // namespace tfops::xla_bridge
