// Parses one .Input or .Output. These functions throw SyntaxError.

#ifndef TFOPS_CORE_TENSOR_SPEC_H_
#define TFOPS_CORE_TENSOR_SPEC_H_

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Adds the tensor to the signature, with any dimensions, type variable and attribute that it names.
void ParseTensor(const TfOpsClause& clause, Scanner& scanner, Signature& signature);

// Reads the name of a dtype that a tensor can have.
DType ParseDType(Scanner& scanner);

// Refuses a name that a new input, output or attribute cannot have.
void CheckNewName(const Signature& signature, const std::string& name, size_t column);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_TENSOR_SPEC_H_
