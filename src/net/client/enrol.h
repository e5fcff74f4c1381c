// The calls that need no session: enrolling, and asking how the run is going.
#pragma once

#include "net/pki/identity.h"
#include "net/pki/token.h"
#include "net/terms.h"

namespace covey::net {

// Makes the folder's key and gets its certificate, waiting for the server if need be. Does nothing if the
// folder has used this token already.
void enrol(const IdentityFolder& folder, const Token& token, const Address& server);

Overview ask_for_overview(const Identity& identity, const Address& server, bool with_statistics = false);

}  // namespace covey::net
