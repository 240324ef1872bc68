//! Waits of an hour, as Rust programs make them.

use std::sync::{Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const HOUR: Duration = Duration::from_secs(3600);

pub fn with_std() {
    let waits: [(&str, fn()); 4] = [
        ("sleep", || thread::sleep(HOUR)),
        ("park", || thread::park_timeout(HOUR)),
        ("channel", || {
            let (_sender, receiver) = mpsc::channel::<()>();
            receiver.recv_timeout(HOUR).unwrap_err();
        }),
        ("condvar", || {
            let mutex = Mutex::new(());
            assert!(
                Condvar::new().wait_timeout(mutex.lock().unwrap(), HOUR).unwrap().1.timed_out()
            );
        }),
    ];
    let threads = waits.map(|(name, wait)| {
        thread::spawn(move || {
            let began = Instant::now();
            wait();
            assert!(began.elapsed() >= HOUR, "{name} ended early");
            println!("{name}");
        })
    });
    println!("ready");
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

pub fn with_tokio() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let tasks = [
        runtime.spawn(async {
            tokio::time::sleep(HOUR).await;
            println!("sleep");
        }),
        runtime.spawn(async {
            tokio::time::timeout(HOUR, std::future::pending::<()>()).await.unwrap_err();
            println!("timeout");
        }),
        runtime.spawn(async {
            let mut interval = tokio::time::interval(HOUR);
            interval.tick().await;
            interval.tick().await;
            println!("interval");
        }),
    ];
    println!("ready");
    tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
}
