#include "weft/base/base64.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

TEST(Base64, HasTheVectorsOfRfc4648) {
  const std::string bytes = "foobar";
  for (size_t size = 0; const char* text : {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"}) {
    EXPECT_EQ(ToBase64(bytes.substr(0, size)), text);
    EXPECT_EQ(FromBase64(text), bytes.substr(0, size++));
  }
  EXPECT_EQ(ToBase64("\xfb\xff\xfe"), "+//+");
}

TEST(Base64, TakesUntidyTextAndRefusesOther) {
  EXPECT_EQ(FromBase64("Zm9v\r\nYg\n"), "foob");
  for (const char* text : {"Z", "Zg=a", "Zm 9v", "Zm9\xff"}) EXPECT_EQ(FromBase64(text), std::nullopt) << text;
  EXPECT_EQ(FromDataUrl("data:image/png;base64,Zm9v"), "foo");
  for (const char* url : {"data:image/png,Zm9v", "image/png;base64,Zm9v", "data:;base64"}) {
    EXPECT_EQ(FromDataUrl(url), std::nullopt) << url;
  }
}

}  // namespace
}  // namespace weft
