// NVIDIA's libraries: what a file's name says, which release it is, and where other copies lie.
#pragma once

#include "doctor/facts.h"

namespace covey::doctor {

constexpr const char* kDriverLibrary = "libcuda.so.1";

// A file's name without the hash that a wheel's builder adds, as in libnvrtc-672ee683.so.11.2.
std::string plain_name(const Path& library);
bool has_hashed_name(const Path& library);

// "libnvrtc", without the hash or any release.
std::string stem_of(const Path& library);

// The part of CUDA that a library belongs to, as its wheel is named: "cublas" for libcublasLt.so.12, and
// "driver" for libcuda. Empty if it is not NVIDIA's.
std::string part_of(const Path& library);

// The start of the name of the library that defines a symbol, such as "libnvJitLink". Empty if it is not
// NVIDIA's.
std::string library_of_symbol(const std::string& symbol);

// What a framework built for this CUDA opens before it will use a GPU.
std::vector<std::string> usual_libraries(const Version& cuda, const Version& cudnn);

// The wheels that list the file. If several do, only those whose size it has, unless that is none.
std::vector<const Distribution*> owners_of(const Facts& facts, const Path& file);

// By its full name, its wheel or its header. Empty if none says.
Version release_of(const Facts& facts, const Path& file);

// The CUDA that the file was made for, by its wheel or its toolkit, or 0.
int cuda_major_of(const Facts& facts, const Path& file);

// Those in the wheels alone, for this CUDA, whose names match a pattern.
std::vector<Path> wheel_copies(const Facts& facts, const std::string& pattern, int cuda_major);

// In the wheels, the environment, the toolkits, the driver's usual folders and on LD_LIBRARY_PATH.
std::vector<Path> all_copies(const Facts& facts, const std::string& name, int cuda_major);

// Those that would do for a name but for their own: it has a hash, or a release where none is asked for. They
// are looked for in the wheels and in one more folder.
std::vector<Path> renamed_copies(const Facts& facts, const std::string& name, int cuda_major,
                                 const Path& folder);

}  // namespace covey::doctor
