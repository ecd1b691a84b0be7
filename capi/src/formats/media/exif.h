#pragma once

#include <string_view>

#include "formats/media/images.h"

namespace capstan {

// How to turn stored pixels upright: mirror them, and then swap rows and columns.
struct Orientation {
  bool mirrors_rows = false;     // The last row comes first.
  bool mirrors_columns = false;  // The last column comes first.
  bool transposes = false;
};

// From the EXIF data of a JPEG or a PNG. As viewers do, it takes unreadable data for none.
Orientation OrientationOf(std::string_view file, ImageFormat format);

}  // namespace capstan
