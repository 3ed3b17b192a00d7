interface Input {
  /** The person to greet. */
  name: string;
}

export default function greet({ name }: Input): { greeting: string } {
  return { greeting: `Hello, ${name}!` };
}
