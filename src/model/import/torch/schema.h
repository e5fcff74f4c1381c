// The numbers of PyTorch's export schema that the reader and the writer share.
#pragma once

#include <map>

#include "tensor/element_type.h"

namespace covey::torch {

constexpr int kSchema = 8;

inline const std::map<int, ElementType>& types_by_code() {
  using Of = ElementType::Kind;
  static const std::map<int, ElementType> types{
      {1, kUint8},          {2, {Of::Signed, 1}},     {3, {Of::Signed, 2}}, {4, {Of::Signed, 4}},
      {5, {Of::Signed, 8}}, {6, {Of::Float, 2}},      {7, kFloat32},        {8, {Of::Float, 8}},
      {12, {Of::Bool, 1}},  {13, {Of::BrainFloat, 2}}};
  return types;
}

}  // namespace covey::torch
