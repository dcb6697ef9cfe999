import errno
import hashlib
import os

import pytest
from unit.sites import table

from gaterunner.util import paths, work


@pytest.mark.parametrize(
    "path, root, is_within",
    [
        ("/a", "/a", True),
        ("/a/b/c", "/a", True),
        ("/a", "/", True),
        ("/", "/", True),
        ("/a2", "/a", False),
        ("/a", "/a/b", False),
        ("/", "/a", False),
    ],
)
def test_within(path, root, is_within):
    assert paths.within(path, root) is is_within
    assert paths.within_any(path, ["/other", root]) is is_within
    assert paths.any_within([path, path], root) is is_within


def test_nothing_is_within_no_root():
    assert not paths.within_any("/a", [])


def test_outermost_is_not_misled_by_a_name_that_sorts_before_the_slash():
    assert paths.outermost(["/b/c", "/a/b/c", "/a/b", "/a-b", "/a", "/a", "/b/c/d"]) == ("/a", "/a-b", "/b/c")
    assert paths.outermost(["/a", "/"]) == ("/",)


def test_ancestors_come_nearest_first():
    assert (paths.ancestors("/a/b/c"), paths.ancestors("/")) == (["/a/b", "/a", "/"], [])


@pytest.mark.parametrize(
    "spelled, path",
    [("a/./b/", "/ws/a/b"), ("../a", "/a"), (".", "/ws"), ("//X//b", "/X/b"), ("~/a", "@/home/a"), ("/..", "/")],
)
def test_absolute(site, spelled, path):
    assert site.told(paths.absolute(spelled, "/ws")) == path


@pytest.mark.parametrize(
    "path, workspace, spelled",
    [("/ws/X/b", "/ws", "X/b"), ("/ws", "/ws", "."), ("/ws2/a", "/ws", "/ws2/a"), ("/a", "/", "a")],
)
def test_shown(path, workspace, spelled):
    assert paths.shown(path, workspace) == spelled


@table(
    "path, real, exists, links",
    {
        "plain": ("./a//file", "@/ws/a/file", True, {}),
        "a relative link": ("near/file", "@/ws/a/file", True, {"@/ws/near": "a"}),
        "an absolute link": ("far", "@/out/deep", True, {"@/ws/far": "@/out/deep"}),
        "a chain": ("chain", "@/ws/a/file", True, {"@/ws/chain": "near/file", "@/ws/near": "a"}),
        "dot-dot leaves a link's target": ("far/..", "@/out", True, {"@/ws/far": "@/out/deep"}),
        "missing": ("a/no/more", "@/ws/a/no/more", False, {}),
        "missing, then left": ("no/../near", "@/ws/near", False, {}),
        "dangling": ("dangling", "@/ws/nothing", False, {"@/ws/dangling": "nothing"}),
        "a loop": ("loop", "@/ws/loop", False, {"@/ws/loop": "loop"}),
        "as many links as the kernel follows": ("here/" * 40, "@/ws", True, {"@/ws/here": "."}),
        "one link more": ("here/" * 41, "@/ws/here", False, {"@/ws/here": "."}),
    },
)
def test_route(site, path, real, exists, links):
    site.make("a/file", "@/out/deep/", "near -> a", "far -> @/out/deep", "chain -> near/file")
    site.make("dangling -> nothing", "loop -> loop", "here -> .")
    route = paths.Route(f"{site.workspace}/{path}")
    assert site.told((route.real, route.exists, route.links)) == (real, exists, links)


def test_a_routes_steps_are_all_that_exists_on_the_way(site):
    site.make("a/", "near -> a")
    steps = site.told(paths.Route(site.at("@/ws/near/no/more")).steps)
    assert steps[steps.index("@") :] == ["@", "@/ws", "@/ws/near", "@/ws/a"]


def test_a_stamp_is_of_the_entry_itself(site):
    site.make("file", "link -> file")
    found = os.lstat(site.at("@/ws/link"))
    assert paths.stamp(site.at("@/ws/link")) == (found.st_dev, found.st_ino, found.st_ctime_ns)
    assert paths.stamp(site.at("@/ws/missing")) is None


def test_listing(site):
    site.make("file")
    assert [entry.name for entry in paths.listing(site.workspace)] == ["file"]
    assert paths.listing(site.at("@/ws/file")) == []


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_only_a_regular_file_is_opened(site, make):
    make(path := site.at("@/ws/odd"))
    before = os.listdir("/proc/self/fd")
    with pytest.raises(OSError) as caught:
        paths.open_regular(path)
    error = caught.value
    assert (error.errno, error.strerror, error.filename) == (errno.EINVAL, "not a regular file", path)
    assert os.listdir("/proc/self/fd") == before


def test_open_regular_follows_a_link_unless_told_not_to(site):
    site.make("file")
    os.symlink("file", link := site.at("@/ws/link"))
    os.close(paths.open_regular(link))
    with pytest.raises(OSError) as caught:
        paths.open_regular(link, os.O_NOFOLLOW)
    assert caught.value.errno == errno.ELOOP


def test_neither_an_open_nor_an_absent_folder_is_closed(site):
    site.make("a/b")
    assert [paths.Route(site.at(path)).closed for path in ("@/ws/a/b", "@/ws/no/b")] == [None, None]


def test_peek_gives_a_files_start_or_nothing(site):
    site.make("small = a\udcff", "large")
    os.truncate(site.at("@/ws/large"), 3 << 20)
    assert [paths.peek(site.at(f"@/ws/{name}")) for name in ("small", "missing", "\0")] == ["a\udcff", "", ""]
    assert len(paths.peek(site.at("@/ws/large"))) == 1 << 20


def test_digest_covers_a_whole_file(site):
    content = "x" * (1 << 19) + "end"

    with open(path := site.at("@/ws/file"), "w") as file:
        file.write(content)
    assert paths.digest(path) == hashlib.sha256(content.encode()).hexdigest()


def test_ancestors_do_not_recurse():
    assert len(paths.ancestors("/a" * 2000)) == 2000


def test_moved():
    assert [paths.moved(path, "/a", "/b") for path in ("/a", "/a/c", "/a2")] == ["/b", "/b/c", "/a2"]


def test_a_route_says_where_a_path_grew_too_long(site):
    long = site.at("@/ws/") + "a" * 300
    assert [paths.Route(path).too_long for path in (long + "/b", site.at("@/ws/no"), site.workspace)] == [
        long,
        None,
        None,
    ]


@pytest.mark.parametrize(
    "changed, now, is_settled",
    [(1, 20_000_001, False), (1, 20_000_002, True), (10**9, 3 * 10**9, False), (10**9, 3 * 10**9 + 1, True)],
)
def test_a_stamp_settles_after_one_tick_of_its_file_systems_clock(changed, now, is_settled):
    assert paths.settled([None, (0, 0, -(10**12)), (0, 0, changed)], now) is is_settled


def test_a_digest_can_refuse_a_link_and_stops_at_the_size_that_it_found(site):
    site.make("file = a", "link -> file")
    with pytest.raises(OSError):
        paths.digest(site.at("@/ws/link"), os.O_NOFOLLOW)
    assert paths.digest(site.at("@/ws/link")) == paths.hashed("a")
    blocks = []

    def growing():
        blocks.append(os.truncate(site.at("@/ws/file"), 1 << 20))

    with work.cancellable(growing):
        paths.digest(site.at("@/ws/file"))
    assert len(blocks) == 2
