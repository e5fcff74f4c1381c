#include <png.h>

#include <algorithm>
#include <cstring>

#include "data/images/decoders.h"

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

// Makes each colour the grey of its own index. A palette of greys is only a way to save space.
void number_palette(const PngDecoder& decoder) {
  png_colorp colours = nullptr;
  int count = 0;
  if (png_get_PLTE(decoder.png, decoder.info, &colours, &count) == 0) return;
  std::vector<png_color> palette(colours, colours + count);
  if (std::ranges::all_of(
          palette, [](png_color colour) { return colour.red == colour.green && colour.red == colour.blue; }))
    return;
  for (int index = 0; index < count; ++index) {
    const auto grey = static_cast<png_byte>(index);
    palette[index] = {grey, grey, grey};
  }
  png_set_PLTE(decoder.png, decoder.info, palette.data(), count);
}

}  // namespace

StoredPicture decode_png(const PictureFile& file, Decode decode) {
  PngDecoder decoder(file);
  png_structp png = decoder.png;
  // Skips text and colour profiles, which may be compressed and large.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, decoder.info);
  StoredPicture picture{{(png_get_color_type(png, decoder.info) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1,
                         static_cast<int>(png_get_image_height(png, decoder.info)),
                         static_cast<int>(png_get_image_width(png, decoder.info)),
                         png_get_bit_depth(png, decoder.info) == 16}};
  file.check_size(picture);
  png_uint_32 exif_bytes = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, decoder.info, &exif_bytes, &exif) != 0) {
    picture.orientation = exif_orientation({reinterpret_cast<const char*>(exif), exif_bytes});
  }
  if (decode == Decode::SizeOnly) return picture;

  if (decode == Decode::Classes) number_palette(decoder);
  png_set_expand_16(png);
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);
  picture.has_alpha = png_get_channels(png, decoder.info) > picture.channels;
  const size_t row_values = size_t{1} * picture.width * png_get_channels(png, decoder.info);
  ensure(png_get_rowbytes(png, decoder.info) == 2 * row_values, "a PNG decodes to 16 bits a value");
  picture.pixels.resize(row_values * picture.height);
  for (int pass = 0; pass < passes; ++pass) {
    for (int row = 0; row < picture.height; ++row) {
      png_read_row(png, reinterpret_cast<png_bytep>(&picture.pixels[row * row_values]), nullptr);
    }
  }
  png_read_end(png, nullptr);
  // Widening has repeated each byte.
  for (uint16_t& value : picture.pixels) value &= picture.white();
  return picture;
}

}  // namespace covey
