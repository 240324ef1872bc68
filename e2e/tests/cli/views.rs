//! An output with its lines sorted, and with or without its colours.

use e2e::{assert_says, failure_of, sh};
use harness::{Output, Result, Scenario};

async fn printed(s: &Scenario, format: &str) -> Result<Output> {
    Ok(s.command("printf").arg(format).run().await?)
}

#[harness::e2e]
async fn lines_are_sorted_after_what_varies_is_gone(s: Scenario) -> Result {
    s.filter(r"^\d+ ", "")?;
    let output = sh(&s, r"printf '1 pear\n2 apple\n'; printf 'b\n\377\na' >&2").run().await?;

    insta::assert_snapshot!(output.sorted_lines(), @r"
    status: exit 0
    ----- stdout -----
    apple
    pear
    ----- stderr -----
    \xff
    a
    b
    \ no newline at the end
    ");
    assert_eq!(output.sorted_lines().stderr_bytes(), b"a\nb\n\xff");
    assert_eq!(output.stderr_bytes(), b"b\n\xff\na");
    Ok(())
}

#[harness::e2e]
async fn views_chain_in_any_order(s: Scenario) -> Result {
    let output = printed(&s, r"\033[31mpear\nfig\033[m\n\033[32mapple\033[m\n").await?;
    let plain = printed(&s, r"apple\nfig\npear\n").await?;

    for view in [
        output.sorted_lines().without_colors(),
        output.without_colors().sorted_lines().styled(),
        output.styled().sorted_lines().without_colors(),
    ] {
        assert_eq!(view, plain);
        assert_eq!(view.to_string(), plain.to_string());
    }
    let styled = "<green>apple</>\n<red>fig</>\n<red>pear</>\n";
    assert_eq!(output.sorted_lines().styled().stdout(), styled);
    assert_says(output.styled().sorted_lines(), styled);
    assert_ne!(output.sorted_lines(), plain);
    Ok(())
}

#[harness::e2e]
async fn only_what_styles_the_text_goes(s: Scenario) -> Result {
    s.filter(r"in \d+ms", "in [TIME]")?;
    let output =
        printed(&s, r"in \033[01;31m\033[K41\033[m\033[Kms\033(B\033[m\r\033[K\n\033[0m").await?;

    assert_eq!(output.without_colors().stdout(), "in 41ms\r\x1b[K\n");
    assert_says(output.without_colors(), "\nin [TIME]\\r\\u{1b}[K\n-----");
    assert_says(output.styled(), "\nin <bold red>41</>ms\\r\\u{1b}[K\n-----");
    Ok(())
}

#[harness::e2e]
async fn a_style_that_is_left_on_shows(s: Scenario) -> Result {
    let tidy = printed(&s, r"\033[31merror\n\033[39m").await?.styled();
    assert_eq!(tidy.stdout(), "<red>error</>\n");

    for (format, expected) in [
        (r"\033[31merror\n", "<red>error</><still red></>\n"),
        (r"\033[31merror", "<red>error</><still red></>"),
        (r"\033[1;31merror\033[39m\n", "<bold red>error</><still bold></>\n"),
        (r"\033[31merror\033[m\n\033[4m", "<red>error</><still underline></>\n"),
    ] {
        let output = printed(&s, format).await?.styled();
        assert_eq!(output.stdout(), expected);
        assert_says(&output, expected);
        assert_ne!(output, tidy);
    }
    Ok(())
}

#[harness::e2e]
async fn the_tags_are_those_of_a_terminal(s: Scenario) -> Result {
    let lines = [
        r"\033[1;2;3;4;7;8;9ma\033[22mb\033[23;24mc\033[27;28md\033[29me",
        r"\033[31;42ma\033[91;102mb\033[39mc\033[49md\033[5;4;9me\033[25mf\033[6mg\033[m",
        r"\033[38;5;1ma\033[38;5;9mb\033[48;5;208;1mc\033[38;2;1;2;255md\033[0m",
        r"\033[38:5:30ma\033[48:2::1:2:3mb\033[38:2:4:5:6mc\033[4:3md\033[4:0me\033[58;5;1mf\033[;1mg\033[21mh",
        r"\033[31ma\033[0m\033[31mb\nc\033[0m",
        r"<red> \\\033[1m</> <b> \\\033[0m",
        r"<red> alone",
    ];
    let printf = s.command("printf").arg(lines.join(r"\n"));
    let terminal = printf.clone().terminal().start().await?;
    terminal.wait().await?;

    assert_eq!(terminal.styled_screen(), printf.run().await?.styled().stdout());
    Ok(())
}

#[harness::e2e]
#[should_panic(expected = "use its `styled_screen()`")]
async fn a_terminals_output_does_not_pass_for_unstyled(s: Scenario) {
    let terminal = s.command("printf").arg(r"\033[31mred").terminal().start().await.unwrap();
    let _ = terminal.wait().await.unwrap().styled();
}

#[harness::e2e]
async fn no_view_shows_a_secret(s: Scenario) -> Result {
    s.secret("zebra-half-of-key\nalpaca-half-of-key");
    s.secret("sk-4f9a1c77");
    let text = r"zebra-half-of-key\nalpaca-half-of-key\nmiddle\nsk-4f\033[1m9a1c77\033[m\n";
    s.write("text", text)?;
    let output = sh(&s, r#"printf "$(cat text)""#).run().await?;

    for view in [output.sorted_lines(), output.styled(), output.without_colors().sorted_lines()] {
        let shown = format!("{view}{view:?}");
        assert!(!shown.contains("half") && !shown.contains("9a1c"), "{}", shown.to_uppercase());
    }
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn reads_only_the_streams_of_a_view(s: Scenario) -> Result {
    let output = sh(&s, "exit 3").output().await?;
    assert_eq!(output.sorted_lines().without_colors().styled().stdout(), "");
    Ok(())
}

#[harness::e2e]
async fn the_status_must_be_read_through_a_view_too(s: Scenario) -> Result {
    let report = failure_of(&s, "views::reads_only_the_streams_of_a_view").await?;
    assert_says(report, "exited with code 3");

    assert_says(sh(&s, "exit 3").output().await?.sorted_lines(), "status: exit 3");
    Ok(())
}
