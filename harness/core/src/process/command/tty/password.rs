//! Recognising that a password is being typed.

const WORDS: [&str; 5] = ["password", "passphrase", "passcode", "secret", "token"];

/// Whether it reads as `Password: `, `API key: ***` or `? Token › ` does.
pub fn is_asked_by(prompt: &str) -> bool {
    let prompt = prompt.trim_end_matches([' ', '*', '•']);
    let lower = prompt.to_lowercase();
    let mut words = lower.split(|c: char| !c.is_alphabetic());
    // In the middle of a question, "pin" is a verb.
    let has_pin = prompt.split(|c: char| !c.is_alphabetic()).any(|word| word == "PIN")
        || words.clone().rfind(|word| !word.is_empty()) == Some("pin");
    prompt.ends_with([':', '?', '>', '›'])
        && (has_pin
            || words.any(|word| WORDS.contains(&word) || (word == "key" && lower.contains("api"))))
}

/// Whether what a key sends is text, unlike that of Enter or an arrow.
pub fn is_text(typed: &str) -> bool {
    !typed.starts_with('\x1b') && typed.contains(|c: char| !c.is_control())
}

/// Hides `step`, if it names keys. The other steps never have what was typed.
pub fn hide(step: &mut String) {
    if step.starts_with("keys ") {
        *step = "keys [token]".into();
    }
}
