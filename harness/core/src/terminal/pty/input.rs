//! What a person does to a terminal: typing, pasting, pointing and resizing.

use std::sync::Arc;

use harness_base::{At, Caller, Error, Result, caller, lock, runtime};

use super::Terminal;
use super::pointer::{self, Gesture};
use crate::process::command::tty;
use crate::terminal::{keys, screen_checks};

impl Terminal {
    /// Types `text` byte for byte, up to 1 MiB.
    ///
    /// A `\n` ends a line. A program that reads single keys may want [`Enter`](Self::send_keys) instead.
    /// If the program has exited, the error is [`Exited`](harness_base::ErrorKind::Exited).
    ///
    /// It first lets the program finish what it is doing, for up to 30 ms of CPU time. So a program
    /// that prints its prompt and only then turns off the echo still hides the password.
    ///
    /// While a program reads whole lines, the kernel takes at most 4,095 bytes of each (1,023 on
    /// macOS). A call that would make a line longer is [`Refused`](harness_base::ErrorKind::Refused).
    /// Typing waits for the program to read once about 3 KB are unread with the echo on, or 4 KB of
    /// one line. A program may itself discard what was typed ahead, as many do before they ask for a
    /// password, so wait for each prompt.
    ///
    /// A line that is typed with the echo off becomes a secret, unless the text has more than four
    /// lines. If the program reads single keys, as an editor does, that holds only after a prompt for
    /// a password, passphrase, passcode, PIN, secret, token or API key. With the echo on, a line is
    /// a secret only if it stands under a credential's name, as after `Password: `.
    #[track_caller]
    pub fn send_text(&self, text: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, caller) = (self.process.terminal(), caller());
        let bytes = keys::check_length(text.len()).map(|()| text.as_bytes().to_vec());
        runtime::boxed(async move {
            let bytes = bytes.at(caller)?;
            terminal.type_in(vec![Box::new(|| Ok(bytes))], "text".into(), caller).await
        })
    }

    /// Presses keys one after another, and sends for each what xterm would in the program's modes.
    ///
    /// The keys are `Enter`, `Escape`, `Tab`, `Space`, `BSpace`, `Up`, `Down`, `Left`, `Right`, `Home`,
    /// `End`, `PageUp`, `PageDown`, `Insert`, `Delete`, `F1` to `F12`, and any one printable ASCII
    /// character. Put `C-` before one for Ctrl, `M-` for Alt or `S-` for Shift, as in `C-c`, `M-x` and
    /// `S-Tab`, which is also called `BTab`. The keypad has `KP0` to `KP9`, `KP+`, `KP-`, `KP*`, `KP/`,
    /// `KP.` and `KPEnter`.
    ///
    /// If one is not a key, none is sent, and the error is [`Refused`](harness_base::ErrorKind::Refused).
    /// Keys such as `C-Enter` and `C-1` have a code only while the program has turned on xterm's
    /// `modifyOtherKeys`, and are refused otherwise.
    ///
    /// Before each key, the program may finish what it is doing, as for [`send_text`](Self::send_text).
    /// Some programs take `Escape` and a key right after it for Alt and that key, so wait for the
    /// effect of `Escape`. `C-z` suspends a job only under a shell with job control.
    ///
    /// Keys can spell a password, which becomes a secret as with `send_text`. A call that types any of its
    /// characters is `keys [token]` in the timeline and the evidence.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let cat = s.command("cat").terminal().start().await?;
    /// cat.send_keys(["a", "b", "BSpace", "Enter", "C-d"]).await?;
    /// assert!(cat.wait().await?.status().success());
    /// assert_eq!(cat.screen(), "a\na");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn send_keys<K: IntoIterator<Item: AsRef<str>>>(
        &self,
        keys: K,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K> {
        self.press(keys::parse_all(keys), caller())
    }

    fn press(
        &self,
        parsed: Result<(Vec<keys::Key>, String), Error>,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator) = (self.process.terminal(), self.emulator.clone());
        runtime::boxed(async move {
            let (keys, step) = parsed.at(caller)?;
            let (keys, mut strokes) = (Arc::new(keys), Vec::<tty::Stroke>::new());
            for index in 0..keys.len() {
                let (keys, emulator) = (keys.clone(), emulator.clone());
                strokes.push(Box::new(move || {
                    let modes = lock(&emulator).key_modes();
                    if index == 0 {
                        for key in keys.iter() {
                            key.sequence(modes)?;
                        }
                    }
                    Ok(keys[index].sequence(modes)?.into())
                }));
            }
            terminal.type_in(strokes, step, caller).await
        })
    }

    /// Pastes `text`, between the marks of a bracketed paste if the program has asked for those.
    ///
    /// As in xterm, each `\n` arrives as `\r`. Controls other than tabs and the ends of lines are
    /// [`Refused`](harness_base::ErrorKind::Refused), since terminals filter them in different ways.
    /// All else is as for [`send_text`](Self::send_text).
    #[track_caller]
    pub fn paste(&self, text: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator, caller) =
            (self.process.terminal(), self.emulator.clone(), caller());
        let text = keys::check_length(text.len()).map(|()| text.to_owned());
        runtime::boxed(async move {
            let text = text.at(caller)?;
            let stroke = move || pointer::pasted(&text, &lock(&emulator));
            terminal.type_in(vec![Box::new(stroke)], "paste".into(), caller).await
        })
    }

    /// Presses and releases the left button of the mouse. The column and the row count from 0.
    ///
    /// The program gets the reports that it has asked for, in the encoding that it has chosen. It is
    /// an error if it has not turned on the mouse, or if the place is outside the screen.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = r"stty raw -echo; printf '\033[?1000;1006h[ OK ]'; dd bs=1 count=9 of=report";
    /// let dialog = s.command("sh").args(["-c", script]).terminal().start().await?;
    /// dialog.wait_for_text("[ OK ]").await?;
    /// dialog.click(2, 0).await?;
    /// dialog.wait().await?;
    /// assert_eq!(s.read("report")?, "\x1b[<0;3;1M");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn click(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Click { button: pointer::LEFT, at: (column, row) }, caller())
    }

    /// The same as [`click`](Self::click), with the right button.
    #[track_caller]
    pub fn right_click(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Click { button: pointer::RIGHT, at: (column, row) }, caller())
    }

    /// Presses the left button at one column and row, moves in a straight line, and releases it at
    /// another. A program that has asked only for clicks gets only the two ends. It can fail as
    /// [`click`](Self::click) can.
    #[track_caller]
    pub fn drag(
        &self,
        from: (u16, u16),
        to: (u16, u16),
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Drag { from, to }, caller())
    }

    /// Moves the mouse there with no button down. It is an error unless the program has asked for every
    /// motion.
    #[track_caller]
    pub fn hover(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Hover { at: (column, row) }, caller())
    }

    /// Turns the wheel up by one step, with the mouse there. It can fail as [`click`](Self::click) can.
    ///
    /// A program that has asked for alternate scrolling in place of the mouse gets the key `Up` five times.
    #[track_caller]
    pub fn wheel_up(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Wheel { is_down: false, at: (column, row) }, caller())
    }

    /// The same as [`wheel_up`](Self::wheel_up), in the other direction.
    #[track_caller]
    pub fn wheel_down(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Wheel { is_down: true, at: (column, row) }, caller())
    }

    /// All reports go at once, since a program may exit on the first.
    fn point(
        &self,
        gesture: Gesture,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator) = (self.process.terminal(), self.emulator.clone());
        let stroke = move || gesture.reports(&lock(&emulator));
        runtime::boxed(terminal.type_in(vec![Box::new(stroke)], gesture.step(), caller))
    }

    /// Resizes the terminal, which sends the program SIGWINCH. Wait for what it then draws. Each side
    /// may be 2 to 1,000.
    #[track_caller]
    pub fn resize(
        &self,
        columns: u16,
        rows: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, caller) = (self.process.terminal(), caller());
        runtime::boxed(async move {
            terminal.resize(screen_checks::check_size((columns, rows)).at(caller)?, caller).await
        })
    }
}
