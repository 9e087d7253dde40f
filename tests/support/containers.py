"""Compressed files and archives, written as their producers write them."""

import bz2
import gzip
import io
import itertools
import lzma
import tarfile
import zipfile
import zlib
from compression import zstd
from functools import partial

import cramjam
import lz4.block
import lz4.frame

from tests.support.zones import encode


def add_size_prefix(content):
    return len(content).to_bytes(4) + content


def compress_raw_snappy(content):
    return bytes(cramjam.snappy.compress_raw(content))


def compress_as_hadoop(compress_block, content):
    """Each group of 1,000 bytes is written as up to three blocks."""
    return b"".join(
        len(group).to_bytes(4)
        + b"".join(
            add_size_prefix(compress_block(bytes(block)))
            for block in itertools.batched(group, 400, strict=False)
        )
        for group in itertools.batched(content, 1_000, strict=False)
    )


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
    "zlib": zlib.compress,
    "lz4": partial(lz4.frame.compress, content_checksum=True),
    "snappy": lambda content: bytes(cramjam.snappy.compress(content)),
    "hadoop_snappy": partial(compress_as_hadoop, compress_raw_snappy),
    "hadoop_lz4": partial(compress_as_hadoop, partial(lz4.block.compress, store_size=False)),
}


def create_zip(members, method=zipfile.ZIP_DEFLATED, force_zip64=False):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", method) as archive:
        for name, content in members.items():
            with archive.open(name, "w", force_zip64=force_zip64) as member:
                member.write(encode(content))
    return output.getvalue()


def create_tar(members):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for name, content in members.items():
            info, encoded = tarfile.TarInfo(name), encode(content)
            info.size = len(encoded)
            info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            archive.addfile(info, io.BytesIO(encoded))
    return output.getvalue()
