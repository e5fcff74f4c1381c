// Tells the columns that only say which row or person this is. A model would learn the order of the file.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace covey {

// Such as id, patient_id or PatientID.
bool is_identifier_name(const std::string& name);

// Such as No. or index, which may also be a gas or a measurement.
bool is_counter_name(const std::string& name);

// Whether most of the values are whole numbers that no other row has.
bool are_identifiers(std::span<const float> values);

// Whether they are a run of whole numbers in any order, of which `absent` may have been dropped.
bool are_row_numbers(std::span<const float> values, int64_t absent);

}  // namespace covey
