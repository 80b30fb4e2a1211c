//! As much of a WebSocket client as it takes to talk to a browser on this machine.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::driver::PATIENCE;

const LAST_PART: u8 = 0x80;
const TEXT: u8 = 1;
const CONTROL: u8 = 8;
const MASKED: u8 = 0x80;
/// A client has to mask what it sends, and Firefox refuses a mask of zeros.
const MASK: u8 = 1;
/// A length of this says that the real one follows in two bytes, and one more that it does in eight.
const LONGER: u8 = 126;

pub(super) struct WebSocket(BufReader<TcpStream>);

impl WebSocket {
    pub fn connect(port: u16, path: &str) -> Self {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut reader = BufReader::new(stream);
        let lines = (&mut reader).lines().map(Result::unwrap);
        let reply = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        assert!(reply.first().is_some_and(|status| status.contains(" 101 ")), "{reply:?}");
        Self(reader)
    }

    pub fn send(&mut self, text: &str) {
        let mut frame = vec![LAST_PART | TEXT];
        match (u8::try_from(text.len()), u16::try_from(text.len())) {
            (Ok(length @ ..LONGER), _) => frame.push(MASKED | length),
            (_, Ok(length)) => {
                frame.extend([MASKED | LONGER].into_iter().chain(length.to_be_bytes()))
            }
            _ => frame.extend(
                [MASKED | (LONGER + 1)].into_iter().chain((text.len() as u64).to_be_bytes()),
            ),
        }
        frame.extend([MASK; 4].into_iter().chain(text.bytes().map(|byte| byte ^ MASK)));
        self.0.get_mut().write_all(&frame).unwrap();
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).expect("the browser stopped answering");
        bytes
    }

    pub fn receive(&mut self) -> Vec<u8> {
        let number =
            |bytes: Vec<u8>| bytes.into_iter().fold(0, |all, it| all << 8 | usize::from(it));
        let mut message = Vec::new();
        loop {
            let head = self.bytes(2);
            let length = match head[1] {
                short @ ..LONGER => short.into(),
                LONGER => number(self.bytes(2)),
                _ => number(self.bytes(8)),
            };
            let part = self.bytes(length);
            if head[0] & CONTROL == 0 {
                message.extend(part);
                if head[0] & LAST_PART != 0 {
                    return message;
                }
            }
        }
    }
}
