#include "convert/sample_text.h"

#define TEXT(text) {text, sizeof(text) - 1}

static const Span MEASURING[] = {
    TEXT("The ferry left twenty minutes late, and by then the fog had lifted from the harbour."),
    TEXT("I wanted to like this novel, but the middle drags and the ending explains far too "
         "much."),
    TEXT("Preheat the oven to 200 degrees, then toss the carrots with oil, salt and a little "
         "honey."),
    TEXT("How long does it take for light from the Sun to reach Jupiter?"),
    TEXT("The council in Leeds voted on Tuesday to close two libraries and repair the old "
         "bridge."),
    TEXT("What a wonderful evening: the food was superb and the staff could not have been "
         "kinder."),
    TEXT("Plants take in carbon dioxide through small pores on their leaves and give off "
         "oxygen."),
    TEXT("My laptop will not wake from sleep since the last update. Has anyone else seen this?"),
    TEXT("Shares of Toyota rose 3.2% in Tokyo after the company raised its forecast for the "
         "year."),
    TEXT("She put the letter back in the drawer, locked it, and went out to feed the horses."),
    TEXT("The tenant must give thirty days' notice in writing before leaving the property."),
    TEXT("Terrible service. We waited an hour and nobody came to take our order."),
    TEXT("Napoleon invaded Russia in 1812 with the largest army that Europe had ever seen."),
    TEXT("To sort a list in place, call its sort method; to keep the original, make a copy "
         "first."),
    TEXT("Rain will spread from the west overnight, with strong winds along the coast of "
         "Wales."),
    TEXT("Thanks for your note. I can meet on Friday morning, or any time next week."),
    TEXT("A prime number has exactly two divisors, and there is no largest one."),
    TEXT("Brazil scored twice in the last ten minutes to beat Sweden and reach the final."),
    TEXT("The film is slow, strange and often very funny, and its young lead is a real "
         "discovery."),
    TEXT("Take one tablet with water after meals, and see a doctor if the pain lasts three "
         "days."),
    TEXT("Why do cats sleep so much, and is it true that they dream?"),
    TEXT("The Nile flows north through Sudan and Egypt before it empties into the "
         "Mediterranean Sea."),
    TEXT("honestly the battery is fine but the screen scratches if you so much as look at it"),
    TEXT("Central banks raise interest rates when prices climb faster than they would like."),
    TEXT("\"You are early,\" said the old man, without looking up from his newspaper."),
    TEXT("Marie Curie won two Nobel Prizes, the first in physics and the second in chemistry."),
    TEXT("Turn left at the church, follow the river for a mile, and the farm is on your right."),
    TEXT("These boots kept my feet warm and dry through a whole winter. I would buy them "
         "again."),
    TEXT("Children learn a language mostly by listening, long before anyone teaches them "
         "grammar."),
    TEXT("The United Nations warned that the drought in Kenya could leave millions short of "
         "food."),
    TEXT("Your parcel was sent on 14 March and should arrive within five working days."),
    TEXT("Nobody knows who built the tower, or why its only door is so far above the ground."),
    TEXT("The band's second album is louder than the first, though not nearly as good."),
    TEXT("If a promise is made under threat, are we still bound to keep it?"),
    TEXT("Engineers at NASA spent months testing the parachute that would slow the probe over "
         "Mars."),
    TEXT("Please switch off your phones and keep the aisles clear during the performance."),
    TEXT("We moved to Toronto when I was nine. My father found work in a bakery, my mother "
         "taught piano, and I spent that first winter learning to skate on a flooded car park."),
    TEXT("The study followed four thousand adults for ten years. Those who walked every day "
         "had fewer heart attacks, although the authors caution that diet may explain part of "
         "the gap."),
    TEXT("A volcano forms where melted rock rises through the crust. Some pour out lava "
         "quietly for centuries, while others stay silent and then explode with almost no "
         "warning."),
    TEXT("The hotel looks lovely in the photographs. In fact our room faced a wall, the shower"
         " was cold, and the manager shrugged when we complained."),
};

static const Span PROMPTS[] = {
    TEXT("Early next morning the"),
    TEXT("Scientists have long"),
    TEXT("The price of"),
    TEXT("He never thought that"),
    TEXT("In a small town"),
    TEXT("According to the report,"),
    TEXT("One way to"),
    TEXT("After the war,"),
    TEXT("It is hard to"),
    TEXT("Our team will"),
    TEXT("When the music"),
    TEXT("The first step is"),
    TEXT("Many people believe"),
    TEXT("She opened the"),
    TEXT("For three years"),
    TEXT("This software lets you"),
    TEXT("The president said"),
    TEXT("Water is"),
    TEXT("Last night I"),
    TEXT("Add the flour and"),
    TEXT("The game was"),
    TEXT("Students who"),
    TEXT("Despite the weather,"),
    TEXT("There are two"),
};

// Short, because attention leans on the first and last tokens of a text, so that those deserve a
// large share of the sample.
static const Span SENTENCES[] = {
    TEXT("The train to Berlin was full."),
    TEXT("I loved every minute of it!"),
    TEXT("Where did you leave the keys?"),
    TEXT("Prices fell sharply in 2009."),
    TEXT("This soup is cold and bland."),
    TEXT("Anna Silva teaches law in Lisbon."),
    TEXT("Cells divide, grow and die."),
    TEXT("Please restart the server."),
    TEXT("Nobody trusts a liar for long."),
    TEXT("He didn't say why."),
    TEXT("Google hired forty engineers."),
    TEXT("It was a dull, stupid mistake."),
    TEXT("Our garden looks beautiful in May."),
    TEXT("The army crossed the river at dawn."),
    TEXT("how to fix a flat tyre"),
    TEXT("Good friends are hard to find."),
    TEXT("She won the race easily."),
    TEXT("Iron rusts in damp air."),
    TEXT("Can we talk about money?"),
    TEXT("The judge refused to hear them."),
    TEXT("Great sound, but too heavy"),
    TEXT("\"Come home,\" his mother wrote."),
    TEXT("Time changes what we believe."),
    TEXT("Two players were badly hurt."),
};

Texts measuring_texts(void) {
    return (Texts){MEASURING, nullptr, COUNT_OF(MEASURING)};
}

Texts sampling_prompts(void) {
    return (Texts){PROMPTS, nullptr, COUNT_OF(PROMPTS)};
}

Texts sampling_sentences(void) {
    return (Texts){SENTENCES, nullptr, COUNT_OF(SENTENCES)};
}
