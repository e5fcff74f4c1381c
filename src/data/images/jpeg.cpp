// jpeglib.h needs FILE and size_t to be declared first.
#include <cstdio>
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "data/images/decoders.h"

namespace covey {
namespace {

// Each scan of a progressive file is a pass over the whole image, and takes only a few bytes to ask for.
constexpr int kMostScans = 100;

const PictureFile& file_of(j_common_ptr state) {
  return *static_cast<const PictureFile*>(state->client_data);
}

[[noreturn]] void fail(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  throw file_of(state).damaged(message.data());
}

// After these warnings the library would go on with made-up pixels.
void warn(j_common_ptr state, int /*level*/) {
  const int code = state->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    fail(state);
  }
}

void limit_scans(j_common_ptr state) {
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > kMostScans) {
    throw file_of(state).damaged(fmt::format("it has more than {} scans", kMostScans));
  }
}

// Adobe's programs, the only common source of these, store the inks inverted.
void inks_to_rgb(std::vector<uint16_t>& pixels) {
  const size_t count = pixels.size() / 4;
  for (size_t pixel = 0; pixel < count; ++pixel) {
    const int black = pixels[4 * pixel + 3];
    for (size_t channel = 0; channel < 3; ++channel) {
      pixels[3 * pixel + channel] = (pixels[4 * pixel + channel] * black + 127) / 255;
    }
  }
  pixels.resize(3 * count);
}

}  // namespace

StoredPicture decode_jpeg(const PictureFile& file, Decode decode) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  jpeg_decompress_struct state{};
  state.err = jpeg_std_error(&errors);
  state.client_data = const_cast<PictureFile*>(&file);
  errors.error_exit = fail;
  errors.emit_message = warn;
  progress.progress_monitor = limit_scans;
  jpeg_create_decompress(&state);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&state,
                                                                                  jpeg_destroy_decompress);
  state.progress = &progress;
  jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(file.bytes.data()), file.bytes.size());
  jpeg_save_markers(&state, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&state, TRUE);
  if (state.out_color_space == JCS_UNKNOWN) throw file.damaged("its colours are not grey, RGB or CMYK");
  StoredPicture picture{{state.num_components == 1 ? 1 : 3, static_cast<int>(state.image_height),
                         static_cast<int>(state.image_width)}};
  file.check_size(picture);
  for (const jpeg_marker_struct* marker = state.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (block.starts_with("Exif")) picture.orientation = exif_orientation(block);
  }
  if (decode == Decode::SizeOnly) return picture;

  jpeg_start_decompress(&state);
  std::vector<uint8_t> line(size_t{1} * picture.width * state.output_components);
  picture.pixels.reserve(line.size() * picture.height);
  while (state.output_scanline < state.output_height) {
    uint8_t* row = line.data();
    jpeg_read_scanlines(&state, &row, 1);
    picture.pixels.insert(picture.pixels.end(), line.begin(), line.end());
  }
  if (state.out_color_space == JCS_CMYK) inks_to_rgb(picture.pixels);
  return picture;
}

}  // namespace covey
