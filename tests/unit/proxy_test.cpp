#include "net/transport/proxy.h"

#include "support/errors.h"

namespace covey::testing {
namespace {

net::Proxy proxy_named(const std::string& url) {
  return net::proxy_for({"fl.example.org", 443}, {{"https_proxy", url}}).value();
}

bool is_direct(const std::string& host, const std::string& no_proxy) {
  return !net::proxy_for({host, 443}, {{"HTTPS_PROXY", "proxy:3128"}, {"no_proxy", no_proxy}});
}

TEST(Proxy, TakesEveryUsualUrl) {
  EXPECT_EQ(proxy_named("HTTP://Proxy:3128/").address.text(), "proxy:3128");
  EXPECT_EQ(proxy_named("http://[::1]").address.text(), "[::1]:80");
  EXPECT_EQ(proxy_named("proxy:3128").authorization, "");
  // ann@corp:p@/s%, and then "ann:".
  for (const char* url : {"http://ann%40corp:p%40%2fs%25@proxy:1", "ann@corp:p@/s%@proxy:1"}) {
    EXPECT_EQ(proxy_named(url).authorization, "Basic YW5uQGNvcnA6cEAvcyU=");
    EXPECT_EQ(proxy_named(url).address.text(), "proxy:1");
  }
  EXPECT_EQ(proxy_named("http://ann@proxy:1").authorization, "Basic YW5uOg==");
}

TEST(Proxy, IsRefusedWithoutShowingItsPassword) {
  for (const char* url : {"http://ann:secret", "http://ann:secret@", "socks5://ann:secret@proxy:1"}) {
    const std::string message = refusal([&] { proxy_named(url); });
    EXPECT_THAT(message, ::testing::HasSubstr("https_proxy"));
    EXPECT_EQ(message.find("secret"), std::string::npos);
  }
}

TEST(Proxy, IsPassedByForWhatNoProxyCovers) {
  for (const char* entry :
       {"*", "10.1.2.3", "10.1.2.3:443", "a, 10.0.0.0/8", "a 10.1.2.0/30", "10.1.*", "0.0.0.0/0"}) {
    EXPECT_TRUE(is_direct("10.1.2.3", entry)) << entry;
  }
  for (const char* entry :
       {"", "10.1.2.3:80", "10.1.2.0/31", "2.3", "10.1.2.3/33", "10.1.2.3/", "::/0", "1.*"}) {
    EXPECT_FALSE(is_direct("10.1.2.3", entry)) << entry;
  }
  for (const char* entry : {"fd00::/8", "FD12:0::1", "[fd12::1]", "[fd12::1]:443"}) {
    EXPECT_TRUE(is_direct("fd12::1", entry)) << entry;
  }
  EXPECT_FALSE(is_direct("fd12::1", "fd00::/16"));
  for (const char* entry : {"example.org", ".Example.org.", "*.example.org", "example.org:443"}) {
    EXPECT_TRUE(is_direct("fl.example.org", entry)) << entry;
  }
  EXPECT_FALSE(is_direct("fl.example.org", "ample.org,.,,10.0.0.0/8"));
}

}  // namespace
}  // namespace covey::testing
