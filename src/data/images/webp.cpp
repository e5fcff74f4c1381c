#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "data/images/decoders.h"

namespace covey {

StoredPicture decode_webp(const PictureFile& file) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(file.data(), file.bytes.size(), &features) != VP8_STATUS_OK) {
    throw file.damaged("its header does not decode");
  }
  if (features.has_animation != 0) {
    throw bad_input(file.name + " is an animation", "save one of its frames, or remove it");
  }
  StoredPicture picture{{3, features.height, features.width}, true};
  file.check_size(picture, false);
  const std::unique_ptr<uint8_t, void (*)(void*)> values(
      WebPDecodeRGBA(file.data(), file.bytes.size(), nullptr, nullptr), WebPFree);
  if (!values) throw file.damaged("it is truncated, or its data does not decode");
  picture.pixels.assign(values.get(), values.get() + size_t{4} * picture.height * picture.width);

  const WebPData whole{file.data(), file.bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&whole), WebPDemuxDelete);
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    picture.orientation =
        exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }
  return picture;
}

}  // namespace covey
