// What a job says about one split, and what a reader made of it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "tensor/shape.h"

namespace covey {

struct MissingRule {
  enum class Kind { Refuse, Drop, Mean, Median, Given };

  Kind kind = Kind::Refuse;
  std::vector<float> values = {};  // if given: one for all features, or one for each
};

struct TextRules {
  bool by_words = false;
  int length = 0;  // of a row of tokens
  int most_tokens = 0;
  std::vector<std::string> vocabulary = {};  // empty if it is to be learnt
  int ignored = 0;                           // the label of padding
};

struct Field {
  std::string name;  // its number, in a table without a header
  int index = 0;
};

// The columns of a table, or the features of a tf.Example, by what they are used for.
struct Fields {
  std::vector<Field> features;
  std::vector<Field> labels;
  std::optional<Field> client;
  std::vector<std::string> unused;
};

// The values of text columns, by the column's name. Each value is an input of its own, which is 1 or 0.
using Categories = std::map<std::string, std::vector<std::string>>;

// How a table is written.
struct TableForm {
  char delimiter = ',';
  char decimal = '.';
  bool has_header = false;
  int width = 0;
  int title_rows = 0;
  bool is_converted = false;  // so the delimiter is not the user's
};

struct Reading {
  std::string format;
  int64_t files = 1;
  std::string split = {};  // of a database
  Fields fields = {};
  std::optional<TableForm> table = {};  // of the first file
  bool lacks_a_header = false;          // in any file
  std::vector<int64_t> filled = {};     // for each feature of a table, how many values were missing
  std::vector<float> fill_values = {};  // and what took their place
  std::vector<bool> gaps = {};          // for each row and feature, if any value was missing
  Categories categories = {};
  std::vector<std::string> row_numbers = {};  // columns that were left out as such
  float divisor = 0;                          // of 16-bit images
  int64_t dropped = 0;                        // rows with a missing value
  int64_t skipped_files = 0;
  int64_t resized = 0;
  std::vector<std::string> vocabulary = {};  // of texts
  bool has_masks = false;
  std::vector<std::string> listed_files = {};  // that a table names
};

inline bool holds_arrays(const Reading& reading) {
  return reading.format == "npz" || reading.format == "hdf5" || reading.format == "converted arrays";
}

// Has the user's Python read what no library in Covey does. A result is a folder: see python/covey_data.
class Converter {
 public:
  virtual ~Converter() = default;

  // `named` is FILE.py:FUNCTION. With no `split`, it takes the one that suits the role.
  virtual Path call_function(const Path& named, const std::string& role, const std::string& split) = 0;

  // Of Parquet files and workbooks. It lasts until the next call, as does that of volumes.
  virtual Path read_tables(const std::vector<Path>& files, const std::string& role,
                           const std::string& sheet) = 0;

  // Each is a NIfTI file for each channel, and perhaps a mask.
  virtual Path read_volumes(const std::vector<std::vector<Path>>& images, const std::vector<Path>& masks) = 0;
};

struct PatchRules {
  Shape size = {};  // empty for whole scans
  double foreground = 0;
  std::optional<int> ignored = {};  // a label that the loss and the metrics pass over, if there is one
};

struct SplitSource {
  std::string role = "train";    // or "test"
  std::vector<Path> paths = {};  // files, folders or patterns
  bool is_list = false;
  std::vector<std::string> stated = {};  // the keys given beside `path`, which the format must have a use for

  std::string split = {};
  std::vector<std::string> labels = {};
  std::string client = {};
  std::string sheet = {};
  std::vector<std::string> images = {};  // columns of files' names
  std::string mask = {};
  Path image_folder = {};
  std::vector<std::string> features = {};
  std::vector<std::string> ignore = {};
  std::string usual_client = "client";          // a column that names clients, if the table has it
  std::vector<std::string> usual_ignored = {};  // the same, for those to leave out
  std::optional<bool> header = {};
  char delimiter = 0;  // 0 unless stated
  char decimal = 0;
  std::string dates = {};  // day_first, month_first, or empty unless stated
  MissingRule missing = {};
  Categories categories = {};
  float divisor = 0;                  // 0 if not known yet
  bool is_settled = false;            // whether all that can be guessed from the data has been stated
  bool features_are_foreign = false;  // chosen by a server, and not by the data's owner

  bool takes_named_arrays = false;
  bool has_own_loss = false;
  bool ignores_labels = false;  // so it need have none
  std::optional<TextRules> text = {};
  PatchRules patches = {};
  Converter* converter = nullptr;

  Shape shape = {};  // empty if not known yet
  bool shape_is_stated = false;
  std::vector<std::string> class_names = {};  // empty if not known yet
  const Reading* training = nullptr;          // for test data, which follows it in all that is not stated
};

}  // namespace covey
