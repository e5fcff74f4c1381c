// Turns a site's update into the form that its task asks for.
#pragma once

#include "app/sites/site_state.h"
#include "net/terms.h"

namespace covey {

class UpdateEncoder {
 public:
  // `folder` is the site's own for this run.
  explicit UpdateEncoder(const Path& folder) : residuals_(folder, "", "residual") {}

  // The answer's tensors stay good until the next call. What `top` holds back is on the disk first, and
  // counts only if the server counts this update.
  void encode(const net::Task& task, const StoredTensors& model, net::Answer& answer);

 private:
  SiteState residuals_;
  FlatUpdate update_;
  Descriptor file_;
};

}  // namespace covey
