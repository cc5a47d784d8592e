#include "cli/program.h"

namespace weft {
namespace {

TEST_F(Program, ServesARunUntilSigterm) {
  ASSERT_THAT(Train("run_name=a steps=2"), Exits(0));
  folder_.Write("client.sh", R"(
    WEFT_API_KEY=sesame weft serve out/a port=0 2>log &
    until grep -q '^Serving out/a at' log; do kill -0 $! || exit 9; sleep 0.05; done
    port=$(sed -n 's|^Serving.*127.0.0.1:\(.*\)/v1|\1|p' log)
    body='{"model": "out/a", "prompt": "It was", "max_tokens": 3, "ignore_eos": true}'
    for key in wrong sesame; do
      exec 3<>/dev/tcp/127.0.0.1/$port
      printf 'POST /v1/completions HTTP/1.0\r\nAuthorization: Bearer %s\r\nContent-Length: %s\r\n\r\n%s' $key ${#body} "$body" >&3
      cat <&3
    done
    weft serve out/a port=$port
    kill -TERM $!
    wait $!)");
  const Outcome outcome = Shell("bash client.sh");
  EXPECT_THAT(outcome, Exits(0, "Address already in use"));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("401 Unauthorized"), HasSubstr(R"("completion_tokens":3)")));
  EXPECT_THAT(Read("log"), AllOf(HasSubstr("/v1/completions 200"), HasSubstr("Stopping"), Not(HasSubstr("sesame"))));
}

}  // namespace
}  // namespace weft
