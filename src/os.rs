//! The few things that wane asks of the system and the processor directly.
#![allow(unsafe_code)]
#![cfg_attr(loom, allow(unused_imports))]

mod thread_end;

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::thread::{JoinHandleExt, RawPthread};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

pub(crate) use thread_end::at_thread_end;

/// One of the system's clocks, with a cheaper twin that lags by a few timer ticks.
#[derive(Clone, Copy)]
pub(crate) struct SystemClock {
    precise: libc::clockid_t,
    coarse: libc::clockid_t,
}

#[cfg(target_os = "linux")]
const COARSE: [libc::clockid_t; 2] = [libc::CLOCK_REALTIME_COARSE, libc::CLOCK_MONOTONIC_COARSE];
#[cfg(not(target_os = "linux"))]
const COARSE: [libc::clockid_t; 2] = [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC];

impl SystemClock {
    pub(crate) const WALL: Self = Self {
        precise: libc::CLOCK_REALTIME,
        coarse: COARSE[0],
    };
    pub(crate) const MONOTONIC: Self = Self {
        precise: libc::CLOCK_MONOTONIC,
        coarse: COARSE[1],
    };

    /// Seconds and nanoseconds.
    #[inline]
    pub(crate) fn read(self, precise: bool) -> (i64, u32) {
        let id = if precise { self.precise } else { self.coarse };
        let mut time = MaybeUninit::uninit();
        // SAFETY: the call fills `time`; it cannot fail for these clocks.
        let time = unsafe {
            libc::clock_gettime(id, time.as_mut_ptr());
            time.assume_init()
        };
        (time.tv_sec, time.tv_nsec as u32)
    }
}

/// Zeroed pages for `size` bytes.
pub(crate) fn map(size: usize) -> Option<NonNull<u8>> {
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: a new anonymous mapping touches no existing memory.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), size, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return None;
    }
    #[cfg(target_os = "linux")]
    if size >= 2 << 20 {
        // SAFETY: the range was just mapped. It is advice only, so a refusal does not matter.
        unsafe { libc::madvise(start, size, libc::MADV_HUGEPAGE) };
    }
    NonNull::new(start.cast())
}

/// # Safety
/// `start` came from `map` with `size`, and is not used again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.as_ptr().cast(), size) };
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
    let _ = address;
}

/// Forks between this process and the one that first opened an engine. Relaxed throughout:
/// it changes only in a new child, which has one thread.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// Tells the process that made it from that process's children.
#[derive(Clone, Copy)]
pub(crate) struct Process(u64);

impl Process {
    pub(crate) fn current() -> io::Result<Self> {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        // Not a `Once`, which a fork in mid-call would leave locked in the child. Racing
        // threads register twice, and counting a fork twice does no harm.
        static REGISTERED: AtomicBool = AtomicBool::new(false);
        if !REGISTERED.load(Relaxed) {
            // SAFETY: the handler only changes an atomic, which is safe after `fork`.
            match unsafe { libc::pthread_atfork(None, None, Some(in_child)) } {
                0 => REGISTERED.store(true, Relaxed),
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
        Ok(Self(FORKS.load(Relaxed)))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// Tells running threads apart. `std::thread::current` would panic late in a thread's end,
/// where a host's destructors still call in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadId(RawPthread);

impl ThreadId {
    pub(crate) fn current() -> Self {
        // SAFETY: the call has no precondition.
        Self(unsafe { libc::pthread_self() } as RawPthread)
    }

    pub(crate) fn of<T>(thread: &JoinHandle<T>) -> Self {
        Self(thread.as_pthread_t())
    }
}

/// Starts a named thread that blocks every signal from its first instruction, so that the
/// host's signals go to the host's threads.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    thread
}

#[cfg(loom)]
pub(crate) use crate::models::bell::Bell;

/// A close-on-exec descriptor that is readable from `ring` until `silence`.
#[cfg(not(loom))]
pub(crate) struct Bell {
    reader: PipeReader,
    writer: PipeWriter,
}

#[cfg(not(loom))]
impl Bell {
    pub(crate) fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        for fd in [reader.as_raw_fd(), writer.as_raw_fd()] {
            // SAFETY: `fd` is open, and F_SETFL takes an integer.
            if unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Self { reader, writer })
    }

    pub(crate) fn ring(&self) {
        // The only failure is a full pipe, which is readable already.
        let _ = (&self.writer).write(&[1]);
    }

    pub(crate) fn silence(&self) {
        // The only failure is an empty pipe.
        let _ = (&self.reader).read(&mut [0; 256]);
    }

    /// Sleeps until the bell rings, `timeout` passes or a signal interrupts.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        let millis = timeout.map_or(-1, |timeout| {
            i32::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
        });
        let mut watch = libc::pollfd {
            fd: self.reader.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: `watch` is one valid `pollfd`.
        unsafe { libc::poll(&mut watch, 1, millis) };
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}
