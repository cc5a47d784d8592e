#!/usr/bin/env bash
# Usage: bare_debian.sh ARCHIVE [ROOT]
# Unpacks the archive in a minimal Debian and works with it there as nobody, with no network and no environment. ROOT is
# made by debootstrap unless it is there. It needs root. With qemu-x86_64 it also trains on a CPU that has only AVX2.
set -euo pipefail
tests=$(cd "$(dirname "$0")/.." && pwd)
root=${2:-$tests/../build/debian}

if [[ ! -f $root/.ready ]]; then
  debootstrap --variant=minbase bookworm "$root" >/dev/null
  touch "$root/.ready"
fi
rm -rf "$root/opt/any where" "$root/work"
mkdir -p "$root/opt/any where" "$root/work"
tar -xzf "$1" --strip-components=1 -C "$root/opt/any where"
ln -sf "/opt/any where/bin/weft" "$root/usr/local/bin/weft"
cp "$tests/fixtures/formats/zstd.parquet" "$root/work/table.parquet"
if qemu=$(command -v qemu-x86_64-static); then cp "$qemu" "$root/work/qemu"; fi

cat >"$root/work/job" <<'END'
set -eux
for tool in cc g++ python3 curl; do if command -v $tool; then exit 1; fi; done
cd /work
share="/opt/any where/share/weft"
ln -s "$share/configs/quickstart.yml" my.yml
weft --version
weft train my.yml run_name=a steps=20 learning_rate_schedule_steps=30 "train_files=$share/docs" 2>&1 | grep 'Finished 20'
weft train my.yml run_name=a steps=30 "train_files=$share/docs" 2>&1 | grep 'Finished 10'
weft decode out/a prompt="A checkpoint is" max_new_tokens=8
weft export out/a exported
weft eval exported "$share/README.md"
weft data inspect table.parquet tokenizer_path=exported | grep 'afé'
printf '. \223\372\226\173\n' >japanese.txt
weft data inspect japanese.txt tokenizer_path=exported text_encoding=shift_jis | grep '日本'
test -s "/opt/any where/lib/weft/cacert.pem"
test -s "$share/licenses/libiconv/COPYING.LIB"
if [ -x qemu ]; then
  ./qemu -cpu Haswell /usr/local/bin/weft train my.yml run_name=b steps=2 per_device_batch_size=1 max_target_length=16 \
    tokenizer_path=exported train_files=table.parquet >haswell.txt 2>&1
  grep 'Device:.*AVX2' haswell.txt
else
  echo "skipped: the CPU with only AVX2 needs qemu-user-static"
fi
END
chown -R 65534 "$root/work"
unshare --mount --net --pid --fork --mount-proc="$root/proc" \
  env -i PATH=/usr/local/bin:/usr/bin:/usr/sbin chroot --userspec=65534:65534 "$root" sh /work/job
echo "The archive works on a bare Debian."
