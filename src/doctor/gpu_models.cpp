#include "doctor/gpu_models.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"

namespace covey::doctor {
namespace {

struct Generation {
  int capability;
  const char* patterns;  // of whole words, apart by |
};

// The first that matches counts, so the names that several generations share come early.
constexpr Generation kGenerations[] = {
    {120, "blackwell|rtx pro|rtx 50[5-9]0*"},
    {89, "ada|rtx 40[5-9]0*|l4|l40|l40s|l20|l2"},
    {75, "quadro rtx|titan rtx|rtx 20[6-8]0|gtx 16??|t4|t4g|t400|t600|t1000|t1200|t2000|mx450|mx550"},
    {121, "gb10"},
    {110, "thor"},
    {103, "b300|gb300"},
    {100, "b100|b200|gb200"},
    {90, "h100|h200|h800|h20|gh200"},
    {87, "orin"},
    {80, "a100|a100x|a800|a30|a30x"},
    {86, "rtx 30[5-9]0|rtx 2050|rtx a[0-9]*|a10|a10g|a16|a2|a40"},
    {72, "xavier"},
    {70, "v100|v100s|titan v|gv100"},
    {62, "tx2"},
    {60, "p100|gp100"},
    {61, "gtx 10[3-8]0|gt 1030|titan xp|pascal|p4|p40|quadro p[0-9]*|mx[123]50"},
    {53, "jetson nano|tx1"},
    {52, "gtx 9[5-8]0|gtx titan x|m4|m40|m60|quadro m[2456]000"},
    {50, "gtx 750|gtx 9[4-6]0m|m10|quadro k620|quadro k2200"},
    {37, "k80"},
    {35, "k20*|k40*|gtx 780|gt 710|gt 730"},
};

}  // namespace

int capability_of(const std::string& model) {
  std::string words = " " + lower_case(model) + " ";
  std::ranges::replace_if(
      words, [](char letter) { return letter == '-' || letter == '(' || letter == ')'; }, ' ');
  for (const Generation& generation : kGenerations) {
    for (const std::string& pattern : split(generation.patterns, '|')) {
      if (fnmatch(("* " + pattern + " *").c_str(), words.c_str(), 0) == 0) return generation.capability;
    }
  }
  return 0;
}

bool is_consumer_card(const std::string& model) {
  const std::string name = lower_case(model);
  return name.find("geforce") != std::string::npos || name.find("titan") != std::string::npos;
}

std::string capability_text(int capability) {
  return std::to_string(capability / 10) + "." + std::to_string(capability % 10);
}

}  // namespace covey::doctor
