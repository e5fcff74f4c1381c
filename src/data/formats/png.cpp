#include <png.h>

#include <cstring>

#include "data/formats/picture.h"

namespace covey {
namespace {

struct PngDecoder {
  explicit PngDecoder(const PictureFile& input) : file(input), rest(input.bytes) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, const char*) {});
    if (png == nullptr) throw std::bad_alloc();
    info = png_create_info_struct(png);
    png_set_read_fn(png, this, read);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  [[noreturn]] static void fail(png_structp png, const char* message) {
    const auto* decoder = static_cast<PngDecoder*>(png_get_error_ptr(png));
    throw decoder->file.damaged(
        fmt::format("{}, near byte {}", message, decoder->file.bytes.size() - decoder->rest.size()));
  }

  static void read(png_structp png, png_bytep target, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest;
    if (count > rest.size()) fail(png, "it is truncated");
    std::ranges::copy(rest.substr(0, count), target);
    rest.remove_prefix(count);
  }

  const PictureFile& file;
  std::string_view rest;
  png_structp png = nullptr;
  png_infop info = nullptr;
};

}  // namespace

Picture decode_png(const PictureFile& file, Decode decode) {
  PngDecoder decoder(file);
  png_structp png = decoder.png;
  // Skips text and colour profiles, which may be compressed and large.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_read_info(png, decoder.info);
  Picture picture{(png_get_color_type(png, decoder.info) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1,
                  static_cast<int>(png_get_image_height(png, decoder.info)),
                  static_cast<int>(png_get_image_width(png, decoder.info))};
  file.check_size(picture);
  if (decode == Decode::SizeOnly) return picture;

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);
  const size_t row_bytes = size_t{1} * picture.width * picture.channels;
  ensure(png_get_rowbytes(png, decoder.info) == row_bytes, "a PNG decodes to grey or RGB bytes");
  picture.pixels.resize(row_bytes * picture.height);
  for (int pass = 0; pass < passes; ++pass) {
    for (int row = 0; row < picture.height; ++row) {
      png_read_row(png, &picture.pixels[row * row_bytes], nullptr);
    }
  }
  png_read_end(png, nullptr);
  return picture;
}

}  // namespace covey
